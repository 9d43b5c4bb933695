package cpu

import (
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir/interp"
)

func (q *queue) Launch(l *device.Launch) error { return interp.Run(l) }
