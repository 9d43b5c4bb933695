package cpu

import (
	"github.com/slate/slate/internal/cpu/exec"
	"github.com/slate/slate/internal/device"
)

func (q *queue) Launch(l *device.Launch) error { return exec.Run(l, q.scratch) }
