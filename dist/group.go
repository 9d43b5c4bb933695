package dist

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/slate/slate/internal/comm"
	"github.com/slate/slate/internal/comm/mpi"
	"github.com/slate/slate/internal/cuda"
	"github.com/slate/slate/tensor"
)

// Group is the ranks of a job. It is for one goroutine at a time, and only inside [Run].
type Group struct {
	rank, size, localRank int

	link   *link    // nil if the program runs alone
	gpu    *gpuLink // nil until a collective has used a GPU
	closed bool
}

type options struct{ timeout time.Duration }

// Option changes what [Run] does.
type Option func(*options)

// Timeout sets how long a rank waits for the others in one collective before it ends the job.
// The default is ten minutes, or what SLATE_DIST_TIMEOUT says, such as "90s".
func Timeout(d time.Duration) Option { return func(o *options) { o.timeout = d } }

const timeoutVariable = "SLATE_DIST_TIMEOUT"

func newOptions(opts []Option) (o options, err error) {
	o.timeout = 10 * time.Minute
	if text := os.Getenv(timeoutVariable); text != "" {
		if o.timeout, err = time.ParseDuration(text); err != nil {
			return o, fmt.Errorf("%s is %q: give a time such as 90s or 20m", timeoutVariable, text)
		}
	}
	for _, set := range opts {
		set(&o)
	}
	if o.timeout <= 0 {
		return o, fmt.Errorf("the timeout for other ranks is %v: it must be positive", o.timeout)
	}
	return o, nil
}

// Run joins the job that this process is a rank of, and calls body. In a job it may be called once.
// Unless GOMAXPROCS is set, it limits the process to its share of the cores that it has in common with other ranks.
//
// If body fails on some rank and the others all return within five seconds, Run returns an error
// on every rank: its own, or else the first that another had. If they go on, or body panics, the
// failure is printed to standard error and all the processes are ended, so Run does not return.
func Run(body func(g *Group) error, opts ...Option) error {
	if body == nil || slices.ContainsFunc(opts, func(set Option) bool { return set == nil }) {
		return tensor.NewError(tensor.ErrArgument, "dist.Run", "the body or an option is nil")
	}
	ranks, err := mpi.Launched(os.Getenv)
	if err != nil {
		return err
	}
	g := &Group{size: 1}
	defer func() { g.closed = true }()
	if ranks == 0 {
		return body(g)
	}
	o, err := newOptions(opts)
	if err != nil {
		return err
	}
	if g.link, err = connect(ranks, o.timeout); err != nil {
		return err
	}
	g.rank, g.size, g.localRank = g.link.world.Rank, g.link.world.Size, g.link.world.LocalRank
	return g.end(g.guard(body))
}

// guard ends the job if body does not return. Not every launcher would, on seeing one process crash.
func (g *Group) guard(body func(g *Group) error) error {
	returned := false
	defer func() {
		if !returned {
			g.link.abort(fmt.Errorf("panic: %v\n\n%s", recover(), debug.Stack()))
		}
	}()
	err := body(g)
	returned = true
	return err
}

// end waits for the other ranks to end too, and returns what Run does.
func (g *Group) end(failure error) error {
	reports := g.link.exchangeOutcomes(failure)
	if g.gpu != nil {
		g.gpu.close()
	}
	g.link.close()
	if failure != nil {
		return failure
	}
	for rank, report := range reports {
		if len(report) > 0 {
			return fmt.Errorf("%s (on rank %d)", report[1:], rank)
		}
	}
	return nil
}

// Rank returns the number of this process, from 0 to Size-1.
func (g *Group) Rank() int { return g.rank }

// Size returns the number of processes.
func (g *Group) Size() int { return g.size }

// LocalRank returns the number of this process among those on its machine.
func (g *Group) LocalRank() int { return g.localRank }

// CUDA returns this rank's GPU: the one with its local rank, or the only one that the launcher lets it see.
func (g *Group) CUDA() (tensor.Device, error) {
	count, err := cuda.Count()
	switch {
	case err != nil:
		return tensor.Device{}, err
	case count == 1:
		return tensor.CUDA(0)
	case g.localRank >= count:
		return tensor.Device{}, fmt.Errorf("this machine has %d GPUs and at least %d ranks: start one rank for each GPU", count, g.localRank+1)
	}
	return tensor.CUDA(g.localRank)
}

func (g *Group) mustBeOpen(op string) {
	if g == nil || g.size == 0 || g.closed {
		panic(tensor.NewError(tensor.ErrReleased, op, "the group is not open: use it only inside the function given to dist.Run"))
	}
}

// Barrier returns once every rank has called it. It does not wait for work that is queued on a GPU.
func (g *Group) Barrier() {
	if g.mustBeOpen("Barrier"); g.link != nil {
		g.link.post(comm.Call{Kind: comm.Barrier}, nil)()
	}
}

// Agree checks that all ranks were given the same facts, such as settings or a hash of the data, each
// under a name. If not, it returns the same error on every rank, which names the first that differs.
func (g *Group) Agree(facts map[string]string) error {
	if g.mustBeOpen("Agree"); g.link == nil {
		return nil
	}
	quoted := make(map[string]string, len(facts))
	for name, value := range facts {
		quoted[name] = fmt.Sprintf("%q", value) // JSON alone would make all invalid UTF-8 look alike
	}
	mine, err := json.Marshal(quoted)
	if err != nil {
		return err
	}
	var first map[string]string
	for rank, message := range g.link.exchange(mine) {
		var theirs map[string]string
		if err := json.Unmarshal(message, &theirs); err != nil {
			return fmt.Errorf("rank %d runs another program: %w", rank, err)
		}
		if rank == 0 {
			first = theirs
		} else if err := compare(first, theirs, rank); err != nil {
			return err
		}
	}
	return nil
}

func compare(first, other map[string]string, rank int) error {
	valueIn := func(facts map[string]string, name string) string {
		if value, ok := facts[name]; ok {
			return value
		}
		return "none"
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(first)), slices.Sorted(maps.Keys(other))) {
		if want, got := valueIn(first, name), valueIn(other, name); got != want {
			return fmt.Errorf("the ranks disagree on %s: rank 0 has %s, but rank %d has %s: start them all alike", name, want, rank, got)
		}
	}
	return nil
}
