// Serve trains a model of which points lie inside the unit circle, and serves it over HTTP on loopback.
//
//	go run ./examples/serve [-port 8080]
//	curl -d '{"points": [[0, 0.5], [1, 1]]}' http://127.0.0.1:8080/predict
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

func main() {
	port := flag.Int("port", 8080, "the port to listen on, or 0 for any that is free")
	flag.Parse()
	model, err := train(tensor.CPU())
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", *port))
	if err != nil {
		log.Fatalf("%v: choose another -port", err)
	}
	fmt.Printf("Try: curl -d '{\"points\": [[0, 0.5], [1, 1]]}' http://%s/predict\n", listener.Addr())
	server := http.Server{Handler: newHandler(tensor.CPU(), model), ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second}
	log.Fatal(server.Serve(listener))
}

// train returns a model, which outlives the scope that made it.
func train(d tensor.Device) (model nn.Layer, err error) {
	err = tensor.Run(d, func(s *tensor.Scope) error {
		g := tensor.NewGenerator(1)
		model = nn.Sequential{nn.NewLinear(s, g, 2, 32), nn.ReLU{}, nn.NewDropout(g, 0.1), nn.NewLinear(s, g, 32, 1)}
		opt := optim.AdamW(nn.Params(model), 0.05)
		defer opt.Release()
		step := func() error {
			defer opt.ZeroGrad()
			points := tensor.Randn(s, g, dtype.Float32, 64, 2)
			inside := points.Square().SumKeepDim(1).LtScalar(1).To(dtype.Float32)
			if err := nn.BinaryCrossEntropyWithLogits(model.Forward(points), inside).Backward(); err != nil {
				return err
			}
			return opt.Step(s)
		}
		for range 150 {
			if err := s.Do(step); err != nil {
				return err
			}
		}
		return nil
	})
	return model, err
}
