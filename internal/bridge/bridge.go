// Package bridge lets Slate's other packages reach into package tensor, which exports no address and no profiler.
//
// Package tensor imports this one and so cannot be named here: its types are the parameters of [Core].
package bridge

import (
	"time"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/profile"
)

// Transfer starts asynchronous work on contiguous memory, and returns a function that waits for it.
// For work in place, dst and src are the same.
type Transfer func(d device.Device, dst, src device.Ptr) (wait func(), err error)

// Core is what package tensor offers. Its methods refuse misuse as ops do, in the name of op.
type Core[Tensor, Scope, Param, BackwardOption any] interface {
	// StartAsync has start write dst from src, through the gate. Src may be dst itself, or nil if nothing is read.
	// With no start, it copies the elements of src.
	StartAsync(op string, dst, src *Tensor, start Transfer)
	// NewBucket makes the gradients of params, which have elements and one type of gradient, lie side by side.
	NewBucket(params []*Param) Bucket[Scope]
	// HasHooks reports whether the options include OnGrad.
	HasHooks(opts []BackwardOption) bool
	// Grads returns those of params that have a gradient, and Param.Grad of each as a vector. It refuses a Param that may not be updated.
	Grads(s *Scope, op string, params []*Param) (reached []*Param, grads []*Tensor)
	// Part returns a packed view of the elements of t from first on, which must fit. T is a vector with no history that starts its storage.
	Part(t *Tensor, first int, shape ...int) *Tensor
	// StepParams is one Scope.UpdateAll for the Params of all the steps. It calls apply for each step, in a frame of its own, and gives it
	// vectors. Cast, unless it is nil, is the Param's copy in the compute dtype: apply stores the new value there too, or leaves it alone.
	// Want of memory for the copies that the writes cause changes nothing. Any failure after the first write marks all the Params.
	StepParams(s *Scope, op string, steps []Step[Param], apply func(step int, values []*Tensor, cast *Tensor))
	// UpdateGrads gives write the gradients of params, as vectors or nil, and fails as StepParams does.
	UpdateGrads(s *Scope, op string, params []*Param, write func(grads []*Tensor))
	// AwaitGrads makes the running backward of s, or the next that has hooks, end by calling them
	// for each of params that has a gradient though that backward did not reach it.
	AwaitGrads(s *Scope, params *[]*Param)
	// NewState is Param.NewState for any dtype and shape.
	NewState(s *Scope, d dtype.DType, shape ...int) *Param
	// ExpectState notes the bytes of state that p has yet to be given, for an error that says what budget a step needs.
	ExpectState(p *Param, bytes int64)
	// ComputeDType returns the scope's compute dtype, or 0 if it has none.
	ComputeDType(s *Scope) dtype.DType
	// MatMulNF4 returns x·weightᵀ outside autograd, for a matrix x and a weight of that many rows in 4-bit codes and their scales.
	// It returns nil unless the device can read those as they are stored, and that is the faster way.
	MatMulNF4(x, codes, scales *Tensor, rows int) *Tensor
	// RotateIntoCache takes the heads of queries, keys and values, [batch, positions, heads, size], and q and k in place of the first two unless they are nil.
	// Outside autograd, it turns those two by the rows of cos and sin from first on, and stores keys and values at those positions of cache, which has the
	// heads of both. It returns the queries, and all the keys and values so far. They and cache are [batch, heads, positions, size]. All must fit.
	RotateIntoCache(cache *Tensor, first int, heads, q, k, cos, sin *Tensor) (queries, keys, values *Tensor)
	// ReadLater starts the work that t, contiguous int64 or float64, needs. It returns a function to call once, while t is open,
	// which gives the bits of its elements without waiting for work that has been asked for since, none of which may write them.
	ReadLater(t *Tensor) (read func() []int64)
	// Stamp returns a function to call once, which waits for the work that has been started so far, and says when that ended.
	Stamp(s *Scope) (ended func() (time.Time, error), err error)
	// Room returns the bytes that the scope's device has in all, and those that no other program is known to hold.
	Room(s *Scope) (capacity, free int64)
	// Misbehave, for a test, has s defer work of any size, and cut stretches and evict values at random.
	Misbehave(s *Scope, seed uint64)
	// Profile is Scope.Do with a log of up to limit events, which is nil only if no profile could start.
	Profile(s *Scope, limit int, body func() error) (*profile.Log, error)
}

// Step is an optimizer's update of one Param.
type Step[Param any] struct {
	Param *Param
	State []*Param
	// Count goes up by one. It goes back if a fault that is reported later has made the device skip the update.
	Count *int
}

// Bucket is the gradients of some Params, in one piece of memory.
type Bucket[Scope any] interface {
	// Len counts its elements, with the padding between gradients.
	Len() int
	// Reduced reports whether some gradient has not been zeroed since StartAsync last wrote it.
	Reduced() bool
	// StartAsync has start rewrite it in place. A Param with no gradient first gets one of zeros, and is reported as missing.
	StartAsync(s *Scope, op string, start Transfer) (missing []bool)
}

// Catch turns the panic of a refused op into *err, when it is deferred. It serves functions that return both
// a new tensor and an error, since Scope.Do would release the tensor. Package tensor sets it.
var Catch func(err *error)

var core any

// Offer is called by package tensor as it is initialised.
func Offer[T, S, P, O any](c Core[T, S, P, O]) { core = c }

// Get returns what package tensor has offered.
func Get[T, S, P, O any]() Core[T, S, P, O] { return core.(Core[T, S, P, O]) }
