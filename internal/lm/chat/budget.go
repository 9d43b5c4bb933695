package chat

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"sync/atomic"

	"github.com/ardanlabs/jinja"
)

const (
	// A value may weigh baseValueBytes and a few times the chat. All values together may weigh budgetValues times that.
	baseValueBytes = 256 << 10
	budgetValues   = 128

	itemBytes  = 16  // the least that a value weighs
	smallBytes = 256 // the most that an amplifier's argument weighs, or counts if it is a number
	maxDepth   = 32  // of values within values, and of macros within macros
)

var (
	errTooLarge = errors.New("it takes too much memory or time")
	errTooDeep  = fmt.Errorf("it nests over %d deep", maxDepth)
)

// budget is what one rendering may still spend.
type budget struct {
	valueLimit int
	left       int
	macros     int // being run

	ended atomic.Bool // nobody waits for the rendering any more, so its next charge fails
	fault error       // of the first charge that failed, since the library drops errors within a slice's bounds
}

func newBudget(inputBytes int) *budget {
	limit := baseValueBytes + 4*inputBytes
	return &budget{valueLimit: limit, left: budgetValues * limit}
}

// weigh gives up as soon as it passes the limit, since lists that share their parts can be vast.
func weigh(v jinja.Value, limit, depth int) (int, error) {
	weight := itemBytes
	var parts []jinja.Value
	switch {
	case depth > maxDepth:
		return 0, errTooDeep
	case v.IsCallable():
		return 0, unsupported("a function as a value")
	case v.IsString():
		weight += len(v.AsString())
	case v.IsList():
		parts = v.AsList().Items
	case v.IsDict():
		for key, part := range v.AsDict().Data {
			weight += len(key)
			parts = append(parts, part)
		}
	}
	for _, part := range parts {
		if weight > limit {
			break
		}
		w, err := weigh(part, limit-weight, depth+1)
		if err != nil {
			return 0, err
		}
		weight += w
	}
	if weight > limit {
		return 0, errTooLarge
	}
	return weight, nil
}

func (b *budget) spend(v jinja.Value, limit int) (jinja.Value, error) {
	if b.ended.Load() {
		return v, errTooSlow
	}
	if b.fault == nil {
		var weight int
		weight, b.fault = weigh(v, min(limit, b.left), 0)
		b.left -= weight
	}
	return v, b.fault
}

func (b *budget) charge(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	return b.spend(args[0], b.valueLimit)
}

func (b *budget) small(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	v := args[0]
	if v.IsInt() && math.Abs(float64(v.AsInt())) > smallBytes || v.IsFloat() && math.Abs(v.AsFloat()) > smallBytes {
		return v, errTooLarge
	}
	return b.spend(v, smallBytes)
}

var placeholder = regexp.MustCompile(`\{\d+\}`)

// formatArgument is small for format. The library fills in one argument after another, so placeholders within them would multiply.
func (b *budget) formatArgument(args []jinja.Value, named map[string]jinja.Value) (jinja.Value, error) {
	v, err := b.small(args, named)
	if err == nil && placeholder.MatchString(v.String()) {
		err = unsupported("a placeholder within an argument of format")
	}
	return v, err
}

// bound brings a number in a slice down to the longest that a value can be, since the library counts and allocates up to it.
func (b *budget) bound(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	switch v, most := args[0], int64(b.valueLimit); {
	case v.IsInt():
		return jinja.NewInt(max(-most, min(v.AsInt(), most))), nil
	case v.IsFloat() && math.Abs(v.AsFloat()) <= float64(most), !v.IsFloat() && !v.IsString():
		return v, nil
	}
	b.fault = errors.New("a slice takes only integers")
	return jinja.None(), b.fault
}

func (b *budget) enter([]jinja.Value, map[string]jinja.Value) (jinja.Value, error) {
	if b.macros++; b.macros > maxDepth {
		return jinja.None(), errTooDeep
	}
	return b.spend(jinja.NewString(""), itemBytes)
}

func (b *budget) leave([]jinja.Value, map[string]jinja.Value) (jinja.Value, error) {
	b.macros--
	return jinja.NewString(""), nil
}

// numbers is Python's range, refusing before it allocates too much.
func (b *budget) numbers(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	bounds := []int64{0, 0, 1}
	if len(args) == 1 {
		args = []jinja.Value{jinja.NewInt(0), args[0]}
	}
	for i, arg := range args {
		if i == len(bounds) || !arg.IsInt() {
			return arg, errors.New("range takes up to three integers")
		}
		bounds[i] = arg.AsInt()
	}
	var items []jinja.Value
	for n, stop, step := bounds[0], bounds[1], bounds[2]; step > 0 && n < stop || step < 0 && n > stop; n += step {
		if len(items)*itemBytes > b.valueLimit {
			return jinja.None(), errTooLarge
		}
		items = append(items, jinja.NewInt(n))
	}
	return jinja.NewList(items), nil
}
