// Embed turns sentences into vectors with a pretrained encoder, and ranks them by their likeness to the first.
//
//	go run ./examples/embed "A cat sits outside" "The kitten is in the garden" "Stocks fell sharply"
//
// The first run downloads the model, which has 90 MB.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/slate/slate/tensor"
)

const miniLM = "sentence-transformers/all-MiniLM-L6-v2"

func main() {
	sentences := os.Args[1:]
	if len(sentences) < 2 {
		log.Fatal("give a sentence, and others to compare it with")
	}
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		e, err := loadEmbedder(context.Background(), s, miniLM)
		if err != nil {
			return err
		}
		vectors, err := e.embed(s, sentences)
		if err != nil {
			return err
		}
		likeness := tensor.ToSlice[float32](vectors.MatMul(vectors.Select(0, 0))) // cosines, since the vectors have length 1
		order := make([]int, len(sentences)-1)
		for i := range order {
			order[i] = i + 1
		}
		slices.SortFunc(order, func(a, b int) int { return cmp.Compare(likeness[b], likeness[a]) })
		for _, i := range order {
			fmt.Printf("%6.3f  %s\n", likeness[i], sentences[i])
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}
