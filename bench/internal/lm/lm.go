// Package lm runs both sides of the language-model benchmarks: the slate command as a user
// would, and the same model in PyTorch.
package lm

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slate/slate/bench/internal/peer"
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/lm/arch"
)

// Script is the peer, for peer.Start.
//
//go:embed peer.py
var Script string

// Work is a preset at a size, on a device.
type Work struct {
	Preset     string
	Batch, Seq int
	Device     string
	Clip       float64
}

func (w Work) String() string { return fmt.Sprintf("`%s`, %d × %d tokens", w.Preset, w.Batch, w.Seq) }

// Step returns the timer of one of the peer's steps, in mode eager, compile, graphs or liger, or on the CPU autocast.
func (w Work) Step(python *peer.Python, mode string) (peer.Timer, error) {
	model, err := arch.Preset(w.Preset)
	if err != nil {
		return nil, err
	}
	settings, err := model.JSON(dtype.Float32)
	return python.Case("step", string(settings), w.Device, mode, w.Batch, w.Seq, w.Clip), err
}

// Args returns the flags of `slate train` for that many steps of the work, followed by more.
func (w Work) Args(steps int, more ...string) []string {
	return append([]string{
		"--preset", w.Preset, "--device", w.Device, "--clip", fmt.Sprint(w.Clip),
		"--batch", strconv.Itoa(w.Batch), "--seq", strconv.Itoa(w.Seq), "--steps", strconv.Itoa(steps),
	}, more...)
}

// Step is a line of the command's log.
type Step struct {
	Loss, LR, MS    float64
	TokensPerSecond float64 `json:"tokens_per_s"`
	HeldOut         float64 `json:"val_loss"`
	PeakBytes       int64   `json:"peak_bytes"`
	ReservedBytes   int64   `json:"reserved_bytes"`
}

// Run is what one `slate train` did.
type Run struct {
	Steps           []Step
	FirstStep, Wall time.Duration // from the start of the process
	ResidentBytes   int64         // at the peak
}

// Last returns the final step.
func (r *Run) Last() Step { return r.Steps[len(r.Steps)-1] }

// Times returns the time of each step after the first warm ones.
func (r *Run) Times(warm int) (times []time.Duration) {
	for _, step := range r.Steps[warm:] {
		times = append(times, time.Duration(step.MS*float64(time.Millisecond)))
	}
	return times
}

// Slate is the command, with what to add to its environment.
type Slate struct {
	Path string
	Env  []string
}

// With returns the command with more in its environment.
func (s Slate) With(env ...string) Slate { return Slate{s.Path, slices.Concat(s.Env, env)} }

// Command prepares a run of the command.
func (s Slate) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.Path, args...)
	cmd.Env = append(os.Environ(), s.Env...)
	return cmd
}

// Train runs `slate train` with args.
func (s Slate) Train(args ...string) (_ *Run, err error) {
	dir, err := os.MkdirTemp("", "slate-bench")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	log := filepath.Join(dir, "log.jsonl")
	cmd := s.Command(append([]string{"train", "--log", log}, args...)...)
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	run := &Run{}
	if err := run.watch(cmd, log); err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", cmd, err, &output)
	}
	lines, err := os.ReadFile(log)
	for decoder := json.NewDecoder(bytes.NewReader(lines)); err == nil && decoder.More(); {
		run.Steps = append(run.Steps, Step{})
		err = decoder.Decode(&run.Steps[len(run.Steps)-1])
	}
	return run, err
}

// watch runs cmd, and notes from outside when its log got a line and how much memory it held.
func (r *Run) watch(cmd *exec.Cmd, log string) error {
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for tick := time.Tick(20 * time.Millisecond); ; {
		select {
		case err := <-done:
			r.Wall = time.Since(start)
			return err
		case <-tick:
			if info, err := os.Stat(log); r.FirstStep == 0 && err == nil && info.Size() > 0 {
				r.FirstStep = time.Since(start)
			}
			r.ResidentBytes = max(r.ResidentBytes, PeakResident(cmd.Process.Pid))
		}
	}
}

// PeakResident returns the most resident memory that a process has held, or 0 if the system does not say.
func PeakResident(pid int) int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kiB int64
	_, _ = fmt.Sscan(rest, &kiB)
	return kiB << 10
}

// Verdict says whether a target is met.
func Verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}
