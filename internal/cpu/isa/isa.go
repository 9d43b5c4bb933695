// Package isa says which vector instructions the CPU device uses, and how large the caches are.
package isa

import (
	"fmt"
	"os"
	"slices"
	"sync/atomic"
)

// Level is a set of vector instructions. Each level includes those below it.
type Level uint8

// The levels, from lowest to highest.
const (
	Portable Level = iota // plain Go
	AVX2                  // AVX2, FMA and F16C
	AVX512                // AVX-512 F, DQ, BW and VL
	// Levels is the number of levels, for tables indexed by one.
	Levels = iota
)

// Variable is the environment variable that forces a lower level.
const Variable = "SLATE_CPU"

var names = [Levels]string{Portable: "portable", AVX2: "avx2", AVX512: "avx512"}

// String returns the level's name as Variable spells it.
func (l Level) String() string { return names[l] }

var (
	highest, errSetting = choose(detect(), os.Getenv(Variable))
	current             atomic.Uint32
)

func init() { current.Store(uint32(highest)) }

// choose returns the level to use on a processor that supports the given one.
func choose(supported Level, setting string) (Level, error) {
	if setting == "" {
		return supported, nil
	}
	asked := slices.Index(names[:], setting)
	if asked < 0 {
		return supported, fmt.Errorf("%s=%q is not a vector level: use avx512, avx2 or portable, or unset it", Variable, setting)
	}
	if Level(asked) > supported {
		return supported, fmt.Errorf("%s=%s needs instructions that this processor lacks: use %s, or unset it", Variable, setting, supported)
	}
	return Level(asked), nil
}

// Current returns the level in use. Read it once for each piece of work, since tests change it.
func Current() Level { return Level(current.Load()) }

// Err reports a bad value of Variable.
func Err() error { return errSetting }

// Available returns every level that may be used here, from lowest to highest.
func Available() []Level { return []Level{Portable, AVX2, AVX512}[:highest+1] }

// Each makes every available level current in turn, for the body of a range loop.
// It is for tests, which must not run in parallel with others meanwhile.
func Each(yield func(Level) bool) {
	defer current.Store(current.Load())
	for _, level := range Available() {
		current.Store(uint32(level))
		if !yield(level) {
			return
		}
	}
}

// Caches holds the sizes in bytes of the data caches nearest to a core.
type Caches struct{ L1, L2 int }

var caches = measureCaches(Caches{L1: 32 << 10, L2: 512 << 10})

// Cache returns the processor's cache sizes, or modest ones if it does not tell.
func Cache() Caches { return caches }
