package main

import (
	"testing"

	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

func TestItLearnsTheSpirals(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		tensortest.Must(t, tensor.Run(d, func(s *tensor.Scope) error {
			accuracy, err := train(s)
			if accuracy < 0.97 {
				t.Errorf("the accuracy is %v", accuracy)
			}
			return err
		}))
	})
}
