package cuda

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/slate/slate/internal/cuda/codegen"
	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/cuda/nvrtc"
	"github.com/slate/slate/internal/cuda/replay"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
)

// kernel is a variant of a program, loaded on a device for the life of the process.
type kernel struct {
	*codegen.Kernel
	function driver.Function
	resident int // how many of its blocks the card runs at once
}

// kernels holds what has been built from one specialised program.
type kernels struct {
	chosen atomic.Pointer[[]chosen] // a program meets few classes, so a search is quicker than a hash

	mu     sync.Mutex
	loaded map[build]*kernel
}

// choice is what decides which kernel a launch gets.
type choice struct {
	dev   *Device
	class codegen.Class
	tuned bool
}

type chosen struct {
	choice
	kernel *kernel
}

func (ks *kernels) find(key *choice) *kernel {
	list := *ks.chosen.Load()
	for i := range list {
		if list[i].choice == *key {
			return list[i].kernel
		}
	}
	return nil
}

type build struct {
	dev     *Device
	variant codegen.Variant
}

// Launch queues a kernel. It waits for the GPU only to tune a large launch of a kind that is new to the machine.
func (q *Queue) Launch(l *device.Launch) error {
	if l.Program.Idle(l.Sizes) {
		return nil
	}
	k, err := q.dev.kernelFor(l, q.scratch)
	if _, named := errors.AsType[*ir.Error](err); named {
		return err
	}
	if err == nil && l.Program.Checked {
		err = q.armFaults()
	}
	if err == nil {
		err = q.dev.run(k, l, q.fault)
	}
	if err != nil {
		return fmt.Errorf("kernel %q: %w", l.Program.Name, err)
	}
	return nil
}

// launchUntuned queues kernels that cannot fault, each in its first variant, so that their results repeat from run to run.
func (d *Device) launchUntuned(launches []*device.Launch) error {
	for i, l := range launches {
		key := choice{dev: d, class: codegen.Classify(l)}
		k, err := kernelsOf(l.Program).find(&key), error(nil)
		if k == nil {
			k, err = d.chooseTogether(launches[i:])
		}
		if err == nil {
			err = d.run(k, l, 0)
		}
		if err != nil {
			return fmt.Errorf("kernel %q: %w", l.Program.Name, err)
		}
	}
	return nil
}

// chooseTogether returns the untuned kernel of the first launch, and compiles those of the others meanwhile.
func (d *Device) chooseTogether(launches []*device.Launch) (*kernel, error) {
	choose := func(l *device.Launch) (*kernel, error) {
		return d.choose(kernelsOf(l.Program), choice{dev: d, class: codegen.Classify(l)}, l, nil)
	}
	var others sync.WaitGroup
	defer others.Wait()
	for _, l := range launches[1:] {
		others.Go(func() { _, _ = choose(l) }) // a failure comes again in its turn
	}
	return choose(launches[0])
}

func (d *Device) run(k *kernel, l *device.Launch, fault device.Ptr) error {
	const usualWords, usualArgs = 64, 12
	words, blocks := k.Bind(make([]uint64, 0, usualWords), l, fault, k.resident)
	uses := make([]replay.Use, 0, usualArgs)
	for i := range l.Args {
		uses = append(uses, replay.UseOf(&l.Args[i], l.Program.Tensors[i].Written()))
	}
	if fault != 0 && (l.Guarded || l.Program.Checked) {
		uses = append(uses, replay.Use{Start: fault, End: fault + device.Ptr(faultBytes), Writes: l.Program.Checked})
	}
	return d.ctx.Launch(k.function, driver.Shape{Grid: [3]int{blocks}, Block: [3]int{k.Threads}, Shared: k.Shared, Awaits: true}, words, uses...)
}

func kernelsOf(p *ir.Program) *kernels {
	return ir.Cached(&p.Compiled, func() *kernels {
		ks := &kernels{loaded: map[build]*kernel{}}
		ks.chosen.Store(new([]chosen))
		return ks
	})
}

func (d *Device) card() codegen.Card {
	return codegen.Card{Capability: d.ctx.Capability(), SharedMemory: d.ctx.SharedMemory}
}

func (d *Device) kernelFor(l *device.Launch, scratch device.Allocator) (*kernel, error) {
	key, ks := choice{dev: d, class: codegen.Classify(l)}, kernelsOf(l.Program)
	key.tuned = worthTuning(l, &key.class)
	if k := ks.find(&key); k != nil {
		return k, nil
	}
	return d.choose(ks, key, l, scratch)
}

func (d *Device) choose(ks *kernels, key choice, l *device.Launch, scratch device.Allocator) (*kernel, error) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if k := ks.find(&key); k != nil {
		return k, nil
	}
	variants, err := key.class.VariantsOn(l.Program, d.card())
	if err != nil {
		return nil, err
	}
	if key.tuned {
		best, err := d.tune(ks, l, variants, scratch)
		if err != nil {
			return nil, err
		}
		variants = variants[best:]
	}
	built, err := d.load(ks, l.Program, variants[:1])
	if err != nil {
		return nil, err
	}
	ks.chosen.Store(new(append(*ks.chosen.Load(), chosen{key, built[0]})))
	return built[0], nil
}

// load returns a kernel for each variant, and compiles those that are new in parallel. The caller holds ks.mu.
func (d *Device) load(ks *kernels, p *ir.Program, variants []codegen.Variant) ([]*kernel, error) {
	built, failures := make([]*kernel, len(variants)), make([]error, len(variants))
	var compiling sync.WaitGroup
	for i, variant := range variants {
		if built[i] = ks.loaded[build{d, variant}]; built[i] == nil {
			compiling.Go(func() { built[i], failures[i] = d.compileKernel(codegen.Generate(p, variant)) })
		}
	}
	compiling.Wait()
	for i, variant := range variants {
		if failures[i] != nil {
			return nil, failures[i]
		}
		ks.loaded[build{d, variant}] = built[i]
	}
	return built, nil
}

func (d *Device) compileKernel(code *codegen.Kernel) (*kernel, error) {
	cubin, err := nvrtc.Compile(nvrtc.Program{Name: code.Entry + ".cu", Source: code.Source, Arch: d.ctx.Arch() + code.ArchSuffix})
	if err != nil {
		return nil, err
	}
	module, err := d.ctx.LoadModule(cubin)
	if err != nil {
		return nil, err
	}
	function, err := d.ctx.Function(module, code.Entry)
	if err == nil && code.Shared > 0 {
		err = d.ctx.AllowShared(function, code.Shared)
	}
	if err != nil {
		return nil, err
	}
	blocks, err := d.ctx.Occupancy(function, code.Threads, code.Shared)
	return &kernel{code, function, blocks * d.ctx.Multiprocessors}, err
}
