// Resnet classifies images with a pretrained ResNet-18, or first fine-tunes it on classes of your own.
//
//	go run ./examples/resnet photo.jpg
//	go run ./examples/resnet -tune pets -out pets.safetensors photo.jpg
//
// The folder to tune on has a folder of JPEG or PNG files for each class, and must fit in memory.
// The first run downloads the model, which has 47 MB. It uses a GPU if there is one.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/slate/slate/hub"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/safetensors"
	"github.com/slate/slate/tensor"
)

const (
	pretrained = "timm/resnet18.a1_in1k"
	// namesFrom is a model whose config.json spells out the classes of ImageNet, which that of the other does not.
	namesFrom       = "microsoft/resnet-50"
	imageNetClasses = 1000
	batchSize       = 16
)

type job struct {
	tune, out    string
	epochs, side int
	images       []string
}

func main() {
	var j job
	flag.StringVar(&j.tune, "tune", "", "a `folder` of classes to fine-tune on")
	flag.StringVar(&j.out, "out", "", "a `file` to save the weights in")
	flag.IntVar(&j.epochs, "epochs", 5, "passes over the folder")
	flag.IntVar(&j.side, "side", 224, "the height and width that images are given")
	flag.Parse()
	log.SetFlags(0)
	if j.images = flag.Args(); len(j.images) == 0 && j.tune == "" || j.side < 64 {
		log.Fatal("give images to classify, or a folder to -tune on; -side is at least 64")
	}
	device, err := tensor.CUDA(0)
	if err != nil {
		device = tensor.CPU()
	}
	if err := tensor.Run(device, func(s *tensor.Scope) error { return j.run(context.Background(), s, os.Stdout) }); err != nil {
		log.Fatal(err)
	}
}

func (j job) run(ctx context.Context, s *tensor.Scope, out io.Writer) error {
	net, err := load(ctx, s)
	if err != nil {
		return err
	}
	var classes []string
	if j.tune == "" {
		classes, err = imageNetNames(ctx)
	} else {
		classes, err = j.fineTune(s, net, out)
	}
	if err == nil && j.out != "" {
		err = safetensors.Save(s, j.out, net)
	}
	for i := 0; i < len(j.images) && err == nil; i++ {
		err = s.Do(func() error { return j.classify(s, net, classes, j.images[i], out) })
	}
	return err
}

func load(ctx context.Context, s *tensor.Scope, opts ...nn.Option) (*resNet, error) {
	path, err := hub.File(ctx, pretrained, "model.safetensors")
	if err != nil {
		return nil, err
	}
	net := newResNet(s, imageNetClasses, opts...)
	return net, safetensors.Load(s, path, net)
}

func imageNetNames(ctx context.Context) ([]string, error) {
	path, err := hub.File(ctx, namesFrom, "config.json")
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var config struct{ ID2Label map[int]string }
	if err := json.Unmarshal(text, &config); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	names := make([]string, imageNetClasses)
	for i := range names {
		names[i] = config.ID2Label[i]
	}
	return names, nil
}

// classify prints the likeliest classes of an image.
func (j job) classify(s *tensor.Scope, net *resNet, classes []string, path string, out io.Writer) error {
	x, err := readImage(s, path, j.side)
	if err != nil {
		return err
	}
	odds, likeliest := nn.Predict(net, x.Unsqueeze(0)).Softmax(-1).TopK(-1, min(3, len(classes)))
	fmt.Fprintln(out, path)
	for i, class := range tensor.ToSlice[int](likeliest) {
		fmt.Fprintf(out, "%6.1f%%  %s\n", 100*tensor.Item[float64](odds.Select(1, i)), classes[class])
	}
	return nil
}

// fineTune gives the model a new last layer, trains all of it, and returns its classes.
// It trains inside Eval, so the batch norms keep ImageNet's statistics, which a few small batches would only blur.
func (j job) fineTune(s *tensor.Scope, net *resNet, out io.Writer) ([]string, error) {
	data, err := readExamples(s, j.tune, j.side)
	if err != nil {
		return nil, err
	}
	g := tensor.NewGenerator(1)
	net.FC = nn.NewLinear(s, g, features, len(data.classes))
	opt := optim.AdamW(nn.Params(net), 3e-4)
	defer opt.Release()
	for epoch := range j.epochs {
		total := 0.0
		for batch := range nn.Batches(g, batchSize, data.images, data.labels) {
			err := s.Do(func() error {
				defer opt.ZeroGrad()
				var loss *tensor.Tensor
				s.Eval(func() { loss = nn.CrossEntropy(net.Forward(batch[0]), batch[1]) })
				if err := loss.Backward(); err != nil {
					return err
				}
				total += tensor.Item[float64](loss) * float64(batch[1].Numel())
				return opt.Step(s)
			})
			if err != nil {
				return nil, err
			}
		}
		fmt.Fprintf(out, "epoch %d: loss %.3f\n", epoch+1, total/float64(data.labels.Numel()))
	}
	return data.classes, nil
}
