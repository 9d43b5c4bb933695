package dist_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/slate/slate/dist"
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/comm/mpi/mpitest"
	"github.com/slate/slate/tensor"
)

func sum(g *dist.Group, n int) error {
	return tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		g.AllReduce(tensor.Ones(s, dtype.Float32, n), dist.Sum)
		return s.Sync()
	})
}

func sleep(*dist.Group) error {
	time.Sleep(time.Hour)
	return nil
}

func TestFaultEndsTheJob(t *testing.T) {
	signal := func(s syscall.Signal) func(*dist.Group) error {
		return func(g *dist.Group) error { return errors.Join(syscall.Kill(os.Getpid(), s), sleep(g)) }
	}
	fail := func(*dist.Group) error { return errors.New("the disk is full") }
	succeed := func(*dist.Group) error { return nil }
	reduce := func(g *dist.Group) error { return sum(g, 3) }
	cases := map[string]struct {
		zero, one func(*dist.Group) error
		timeout   time.Duration
		want      string
	}{
		"killed":          {reduce, signal(syscall.SIGKILL), time.Hour, "signal 9"},
		"stopped":         {reduce, signal(syscall.SIGSTOP), 5 * time.Second, "rank 0 of 2 ends the job: another rank has not responded for 5s, at AllReduce"},
		"panic":           {reduce, func(*dist.Group) error { panic("lost") }, time.Hour, "rank 1 of 2 ends the job: panic: lost"},
		"error":           {reduce, fail, time.Hour, "rank 1 of 2 ends the job: the disk is full"},
		"error_unnoticed": {sleep, fail, time.Hour, "rank 1 of 2 ends the job: the disk is full"},
		"error_at_end":    {succeed, fail, time.Hour, "Run returned: the disk is full (on rank 1)"},
		"early_end":       {reduce, succeed, time.Hour, "but rank 1 is at the end of its program"},
		"other_size": {reduce, func(g *dist.Group) error { return sum(g, 4) }, time.Hour,
			"it is at AllReduce of 3 float32 by Sum, but rank 1 is at AllReduce of 4 float32 by Sum"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			if mpitest.IsRank() {
				err := dist.Run(func(g *dist.Group) error {
					g.Barrier()
					fmt.Println("fault at", time.Now().UnixNano())
					return []func(*dist.Group) error{c.zero, c.one}[g.Rank()](g)
				}, dist.Timeout(c.timeout))
				if err != nil {
					t.Fatal("Run returned:", err)
				}
				return
			}
			t.Parallel()
			output, err := mpitest.Self(t, 2)
			if err == nil || !strings.Contains(output, c.want) {
				t.Fatalf("the job ended with %v, and did not say %q:\n%s", err, c.want, output)
			}
			// The manual promises ten seconds, after the timeout for a rank that is silent.
			var at int64
			_, after, _ := strings.Cut(output, "fault at ")
			if _, err := fmt.Sscan(after, &at); err != nil {
				t.Fatalf("%v in:\n%s", err, output)
			}
			if took := time.Since(time.Unix(0, at)); took > 10*time.Second+c.timeout%time.Hour {
				t.Errorf("the job ended %v after the fault", took)
			}
		})
	}
}

func TestBadTimeout(t *testing.T) {
	t.Setenv("OMPI_COMM_WORLD_SIZE", "2")
	for _, text := range []string{"soon", "0s"} {
		t.Setenv("SLATE_DIST_TIMEOUT", text)
		if err := dist.Run(sleep); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("a timeout of %q gave error %v", text, err)
		}
	}
}
