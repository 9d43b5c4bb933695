package tensor

import "sync"

// Generator is a seeded stream of random numbers. Each op takes the next stretch of it, so a
// program draws the same values on any device, with any strides and on any number of threads, but
// for the rounding of floats. It is safe for concurrent use. The zero Generator has seed 0.
type Generator struct {
	mu    sync.Mutex
	state GeneratorState
}

// GeneratorState is all that a [Generator] holds. Save it to resume the stream later.
type GeneratorState struct {
	Seed   uint64 `json:"seed"`
	Offset uint64 `json:"offset"` // how many numbers have been drawn
}

// NewGenerator returns a generator at the start of the stream that seed selects.
func NewGenerator(seed uint64) *Generator { return &Generator{state: GeneratorState{Seed: seed}} }

// State returns the generator's place in its stream.
func (g *Generator) State() GeneratorState {
	g.lock("State")
	defer g.mu.Unlock()
	return g.state
}

// SetState moves the generator to a place that State returned.
func (g *Generator) SetState(state GeneratorState) {
	g.lock("SetState")
	defer g.mu.Unlock()
	g.state = state
}

// reserve takes the next count numbers for op, and returns where they start.
func (g *Generator) reserve(op string, count int) GeneratorState {
	g.lock(op)
	defer g.mu.Unlock()
	start := g.state
	g.state.Offset += uint64(count)
	return start
}

func (g *Generator) lock(op string) {
	if g == nil {
		panic(NewError(ErrArgument, op, "the generator is nil: make one with NewGenerator"))
	}
	g.mu.Lock()
}
