package cuda

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/slate/slate/internal/cuda/arena"
	"github.com/slate/slate/internal/cuda/codegen"
	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/files"
	"github.com/slate/slate/internal/layout"
)

const (
	// tunings maps a card, a class of launch and its variants to the index of the fastest, in one byte.
	tunings files.Cache = "tuning-1"

	tuneFromBytes = 32 << 20 // a smaller launch ends before a choice could show
	// The variants of a flat launch are within a few percent, which repays their compilation only if it is huge.
	tuneFlatFromBytes = 1 << 30

	trialBytes   = 64 << 20  // bounds a trial's scratch memory
	trialLoad    = 512 << 20 // bounds all that it touches
	repeatedLoad = 1 << 30   // the same for a launch that is its own trial
	// A trial of part of a grid needs this many programs for each multiprocessor, or it measures the last wave.
	trialPrograms = 15
	// The variants of a Tiled kernel differ many times as much as others do, which is worth so many times the room.
	tiledRooms   = 8
	trialRounds  = 3
	trialRepeats = 4
	// tuningMargin is the share of the default's time that another variant must beat, or noise would choose.
	tuningMargin = 0.97
	// scratchAlignment is at least that of any access, so a copy that keeps its offset modulo this keeps its class.
	scratchAlignment = 256
)

// tuningRoom returns the bytes that timing the ways to do some work may borrow from its session. That is
// a small share of what is in use, so that a run which has to tune has nearly the peak of one that does not.
func tuningRoom(memory *arena.Arena) int {
	const share = 32
	return int(memory.Usage().InUse / share)
}

// spans returns the bytes that the arguments of a launch span: all, and those that it writes.
func spans(l *device.Launch) (all, written int) {
	for i := range l.Args {
		bytes := l.Args[i].SpanBytes()
		all += bytes
		if l.Program.Tensors[i].Written() {
			written += bytes
		}
	}
	return all, written
}

func worthTuning(l *device.Launch, class *codegen.Class) bool {
	all, _ := spans(l)
	if class.Flat() {
		return all >= tuneFlatFromBytes
	}
	return all >= tuneFromBytes
}

// tune returns the index of the variant to use for launches like l. The caller holds ks.mu.
func (d *Device) tune(ks *kernels, l *device.Launch, variants []codegen.Variant, scratch device.Allocator) (int, error) {
	if len(variants) == 1 {
		return 0, nil
	}
	key := fmt.Sprintln(d.ctx.Name, codegen.Classify(l), variants, codegen.Generate(l.Program, variants[0]).Source)
	if known, _ := tunings.Get(key); len(known) == 1 && int(known[0]) < len(variants) {
		return int(known[0]), nil
	}
	trial := trialOf(l, d.ctx.Multiprocessors, tuningRoom(d.Arena))
	if trial == nil {
		return 0, nil
	}
	candidates, err := d.load(ks, l.Program, variants)
	if err != nil {
		return 0, err
	}
	bytes := scratchAlignment
	if trial != l {
		bytes = scratchBytes(trial)
	}
	var times []time.Duration
	err = arena.Borrow(scratch, bytes, func(fault device.Ptr) error {
		err := d.ctx.Fill(fault, 0, faultBytes)
		if err == nil && trial != l {
			err = d.copyWritten(trial, fault+scratchAlignment)
		}
		if err == nil {
			times, err = d.race(candidates, trial, fault)
		}
		return err
	})
	if _, full := errors.AsType[*device.MemoryError](err); full {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	times[0] = time.Duration(float64(times[0]) * tuningMargin)
	best := slices.Index(times, slices.Min(times))
	tunings.Put(key, []byte{byte(best)})
	return best, nil
}

// trialOf returns l, if it is repeatable. Otherwise it returns a leading part of l that is small enough to try variants on in so much room, and large
// enough to tell them apart, or nil if there is none. Every variant for l can run it.
func trialOf(l *device.Launch, multiprocessors, room int) *device.Launch {
	if repeatable(l) {
		return l
	}
	if l.Program.Tiled {
		room *= tiledRooms
	}
	trial := *l
	trial.Args, trial.Sizes, trial.Guarded = slices.Clone(l.Args), slices.Clone(l.Sizes), false
	fits := func() bool {
		all, _ := spans(&trial)
		return all <= trialLoad && scratchBytes(&trial) <= min(room, trialBytes)
	}
	for _, dim := range l.Program.Grid {
		for !fits() && trial.Sizes[dim] > 1 {
			resize(&trial, dim, trial.Sizes[dim]/2)
		}
	}
	if dim, ok := codegen.SplitDim(l); ok {
		const unit = 1 << 16 // a whole number of vectors, and of tiles
		for !fits() && trial.Sizes[dim] >= 2*unit {
			resize(&trial, dim, trial.Sizes[dim]/2/unit*unit)
		}
	} else if codegen.Programs(&trial) < min(codegen.Programs(l), trialPrograms*multiprocessors) {
		return nil
	}
	if all, _ := spans(&trial); !fits() || all < tuneFromBytes/2 {
		return nil
	}
	return &trial
}

func resize(l *device.Launch, dim, size int) {
	l.Sizes[dim] = size
	for i, t := range l.Program.Tensors {
		for axis := range t.Dims {
			if t.Dims[axis] == dim {
				l.Args[i].Sizes[axis] = size
			}
		}
	}
}

// repeatable reports whether l may be tried as it is: it reads nothing of what it writes, is sure to write it, and is not too long.
func repeatable(l *device.Launch) bool {
	for i := range l.Args {
		dst := &l.Args[i]
		if !l.Program.Tensors[i].Written() {
			continue
		}
		for j := range l.Args {
			src, t := &l.Args[j], &l.Program.Tensors[j]
			if (t.Loaded || t.Added) && src.Meets(dst) {
				return false
			}
		}
	}
	all, _ := spans(l)
	return !l.Guarded && all <= repeatedLoad
}

// scratchBytes returns the memory that a trial on copies needs: for its faults, which are its own, and for what it writes.
func scratchBytes(trial *device.Launch) int {
	_, written := spans(trial)
	return written + (2*len(trial.Args)+1)*scratchAlignment
}

// race returns the least time that each candidate took over the trial.
func (d *Device) race(candidates []*kernel, trial *device.Launch, fault device.Ptr) (times []time.Duration, err error) {
	var watches []*driver.Stopwatch
	for range trialRounds {
		for _, k := range candidates {
			watches = append(watches, d.ctx.Time(func() (err error) {
				for range trialRepeats {
					err = errors.Join(err, d.run(k.bind(trial), trial, fault))
				}
				return err
			}))
		}
	}
	times = slices.Repeat([]time.Duration{math.MaxInt64}, len(candidates))
	for i, watch := range watches {
		elapsed, failure := watch.Read()
		times[i%len(times)], err = min(times[i%len(times)], elapsed), errors.Join(err, failure)
	}
	return times, err
}

// copyWritten points the written arguments of l at copies of them, which it makes from to onwards.
func (d *Device) copyWritten(l *device.Launch, to device.Ptr) error {
	for i := range l.Args {
		arg := &l.Args[i]
		if !l.Program.Tensors[i].Written() {
			continue
		}
		from, bytes := arg.First(), arg.SpanBytes()
		arg.Base, arg.Offset = to+from%scratchAlignment, 0
		if err := d.ctx.Copy(arg.Base, from, bytes); err != nil {
			return err
		}
		to += device.Ptr((layout.CeilDiv(bytes, scratchAlignment) + 1) * scratchAlignment)
	}
	return nil
}
