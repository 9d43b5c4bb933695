package cpu

import (
	"errors"

	"github.com/slate/slate/internal/device"
)

func (q *queue) Launch(*device.Launch) error { return errors.New("the CPU device cannot run kernels") }
