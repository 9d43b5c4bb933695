package main

import (
	"io"

	"github.com/slate/slate/dist"
	"github.com/slate/slate/internal/lm/console"
)

// asRank calls body as one rank of the job, if the process was started as one, and else alone.
// Rank 0 speaks for all: it prints, and reports any rank's failure in its exit status.
func asRank(to streams, body func(g *dist.Group, c *console.Console) error) error {
	silent := false
	err := dist.Run(func(g *dist.Group) error {
		out := to.out
		if silent = g.Rank() > 0; silent {
			out = io.Discard
		} else if g.Size() > 1 {
			out = struct{ io.Writer }{out} // mpirun gives a rank a terminal even if its own output goes to a file
		}
		return body(g, console.New(out))
	})
	if silent {
		return nil
	}
	return err
}
