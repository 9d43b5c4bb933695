// Package isa says which vector instructions the CPU device uses, and how large the caches are.
package isa

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
)

// Level is a set of vector instructions.
type Level uint8

// The levels. AVX512 includes AVX2.
const (
	Portable Level = iota // plain Go
	AVX2                  // AVX2, FMA and F16C
	AVX512                // AVX-512 F, DQ, BW and VL
	NEON                  // what every arm64 processor has
	// Levels is the number of levels, for tables indexed by one.
	Levels = iota
)

// String returns the level's name as Variable spells it.
func (l Level) String() string {
	return [Levels]string{Portable: "portable", AVX2: "avx2", AVX512: "avx512", NEON: "neon"}[l]
}

// Multiplier is what multiplies matrices of bfloat16. It extends a level.
type Multiplier uint8

// The multipliers.
const (
	Widening Multiplier = iota // the level's own instructions, on float32
	BF16                       // AVX512-BF16
	AMX                        // AMX-BF16, beside AVX512-BF16
	// SplitAMX is AMX for float32 too. It is used only by name, since it loses to vectors where other threads share the cores.
	SplitAMX
	// Multipliers is the number of multipliers, for tables indexed by one.
	Multipliers = iota
)

// Set is all the instructions that are in use.
type Set struct {
	Level
	Multiplier
}

// String returns the set's name as Variable spells it.
func (s Set) String() string {
	return [Multipliers]string{Widening: s.Level.String(), BF16: "avx512bf16", AMX: "amx", SplitAMX: "amxsplit"}[s.Multiplier]
}

// Variable is the environment variable that names the set to use.
const Variable = "SLATE_CPU"

var (
	sets, errSetting = choose(detect(), os.Getenv(Variable))
	current          atomic.Pointer[Set]
)

func init() { current.Store(initial(sets, os.Getenv(Variable))) }

// initial returns the best of the chosen sets that may be used under a setting.
func initial(chosen []Set, setting string) *Set {
	last := len(chosen) - 1
	if chosen[last].Multiplier == SplitAMX && setting != chosen[last].String() {
		last--
	}
	return &chosen[last]
}

// choose cuts the sets that a processor supports, which rise, after the one that setting names.
func choose(supported []Set, setting string) ([]Set, error) {
	if setting == "" {
		return supported, nil
	}
	var names []string
	for _, s := range supported {
		names = append(names, s.String())
	}
	asked := slices.Index(names, setting)
	if asked < 0 {
		return supported, fmt.Errorf("%s=%q names no instructions that this processor has: use %s, or unset it", Variable, setting, strings.Join(names, " or "))
	}
	return supported[:asked+1], nil
}

// CurrentSet returns the set in use. Read it once for each piece of work, since tests change it.
func CurrentSet() Set { return *current.Load() }

// Current returns the level of the CurrentSet.
func Current() Level { return CurrentSet().Level }

// Err reports a bad value of Variable.
func Err() error { return errSetting }

// Sets returns every set that may be used here, from lowest to highest.
func Sets() []Set { return sets }

// Available returns every level that may be used here, from lowest to highest.
func Available() []Level {
	var levels []Level
	for _, s := range sets {
		levels = append(levels, s.Level)
	}
	return slices.Compact(levels)
}

// EachSet makes every available set current in turn, for the body of a range loop.
// It is for tests, which must not run in parallel with others meanwhile.
func EachSet(yield func(Set) bool) {
	defer current.Store(current.Load())
	for i := range sets {
		current.Store(&sets[i])
		if !yield(sets[i]) {
			return
		}
	}
}

// Each is EachSet for the levels alone, without their multipliers. Where there is NEON it leaves out plain Go,
// which no such processor needs and which is tested on x86: arm64 is mostly tested in an emulator, slowly.
func Each(yield func(Level) bool) {
	neon := sets[len(sets)-1].Level == NEON
	EachSet(func(s Set) bool { return s.Multiplier != Widening || neon && s.Level == Portable || yield(s.Level) })
}

// Caches holds the sizes in bytes of the data caches nearest to a core.
type Caches struct{ L1, L2 int }

var caches = measureCaches(Caches{L1: 32 << 10, L2: 512 << 10})

// Cache returns the processor's cache sizes, or modest ones if it does not tell.
func Cache() Caches { return caches }
