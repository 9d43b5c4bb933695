package cpu

import (
	"github.com/slate/slate/internal/cpu/exec"
	"github.com/slate/slate/internal/cpu/tiled"
	"github.com/slate/slate/internal/device"
)

func (q *queue) Launch(l *device.Launch) error {
	if l.Program.Tiled {
		return tiled.Run(l, q.scratch)
	}
	return exec.Run(l, q.scratch)
}
