//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slate/slate/internal/lm/train"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
)

// job is a training that is broken off and taken up again.
type job struct {
	*testing.T
	recipe   []string
	out, log string
}

func newJob(t *testing.T, flags string) job {
	dir := t.TempDir()
	recipe := words("--device cpu --batch 3 --seq 16 --lr 1e-3 --accumulate 2 "+flags, "--model", smallModel(t), "--data", prose(t))
	return job{t, recipe, filepath.Join(dir, "out"), filepath.Join(dir, "log")}
}

func (j job) args(flags string) []string {
	return slices.Concat(words("train --resume --out", j.out, "--log", j.log), j.recipe, words(flags))
}

func (j job) loggedSteps() int {
	text, _ := os.ReadFile(j.log) // there is none at first
	return bytes.Count(text, []byte("\n"))
}

// signalAfter starts the job, sends it a signal once its log has some lines and a delay has passed, and returns how it ended.
func (j job) signalAfter(flags string, lines int, delay time.Duration, signal os.Signal) (state *os.ProcessState, stderr string) {
	var errs bytes.Buffer
	cmd, ended := child(j.T, j.args(flags)...), make(chan struct{})
	cmd.Stderr = &errs
	tensortest.Must(j, cmd.Start())
	go func() {
		_ = cmd.Wait() // the caller looks at the state
		close(ended)
	}()
	for j.loggedSteps() < lines {
		select {
		case <-ended:
			return cmd.ProcessState, errs.String()
		case <-time.After(200 * time.Microsecond):
		}
	}
	time.Sleep(delay)
	if err := cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		tensortest.Must(j, err)
	}
	<-ended
	return cmd.ProcessState, errs.String()
}

// equalsUnbrokenRun checks the job's losses, weights and moments, bit for bit. A GPU's sums have no fixed order,
// which shows in the float32 weights of plain AdamW, so of that run it checks the losses alone.
func (j job) equalsUnbrokenRun() {
	j.Helper()
	out := filepath.Join(j.TempDir(), "out")
	got, want := column(readLog(j.T, j.log), "loss"), column(trained(j.T, append(j.recipe, "--out", out)...), "loss")
	if slices.Contains(j.recipe, "--device=cuda") && slices.Contains(j.recipe, "adamw") {
		follows(j.T, "resumed", got, want, 2e-3)
		return
	}
	follows(j.T, "resumed", got, want, 0)
	for _, name := range testenv.Must(fs.Glob(os.DirFS(out), "*.safetensors")) {
		if !bytes.Equal(testenv.Must(os.ReadFile(filepath.Join(j.out, name))), testenv.Must(os.ReadFile(filepath.Join(out, name)))) {
			j.Errorf("%s differs from that of an unbroken run", name)
		}
	}
}

func TestKilledAtRandomMoments(t *testing.T) {
	testenv.Long(t)
	j, random := newJob(t, "--steps 300"), rand.New(rand.NewPCG(1, 2))
	for kill := range 20 {
		// Saving takes most of this job's time. Every fourth kill comes while it starts.
		lines := j.loggedSteps() + 1 + random.IntN(5)
		if kill%4 == 0 {
			lines = 0
		}
		state, stderr := j.signalAfter("--save-every 2", lines, time.Duration(random.IntN(15_000))*time.Microsecond, os.Kill)
		if state.ExitCode() > 0 {
			t.Fatalf("after %d kills it does not resume: %s", kill, stderr)
		}
	}
	t.Logf("the kills came within the first %d steps", j.loggedSteps())
	mentions(t, slate(t, j.args("")...), "resuming after step")
	j.equalsUnbrokenRun()
}

func TestLeanRunsResumeAfterKills(t *testing.T) {
	testenv.Long(t)
	base, random := smallLlama(t), rand.New(rand.NewPCG(1, 2))
	onDevices(t, func(t *testing.T, device string) {
		for _, flags := range append(leanRuns, "--optimizer adamw", "--preset tiny --lora 2 --quantize nf4") {
			t.Run(flags, func(t *testing.T) {
				j := newJob(t, "")
				if j.recipe = words("--batch 2 --seq 16 --steps 24 --lr 3e-3 "+flags, device, "--data", prose(t)); !strings.Contains(flags, "--preset") {
					j.recipe = append(j.recipe, "--model", base)
				}
				for kill := range 3 {
					state, stderr := j.signalAfter("--save-every 2", j.loggedSteps()+3, time.Duration(random.IntN(5000))*time.Microsecond, os.Kill)
					if state.ExitCode() > 0 {
						t.Fatalf("after %d kills it does not resume: %s", kill, stderr)
					}
				}
				mentions(t, slate(t, j.args("")...), "resuming after step")
				j.equalsUnbrokenRun()
			})
		}
	})
}

func TestInterruptSavesAndStops(t *testing.T) {
	testenv.Long(t)
	j := newJob(t, "--steps 600")
	state, stderr := j.signalAfter("", 3, 0, os.Interrupt)
	mentions(t, stderr, "--resume")
	if saved := testenv.Must(train.ReadState(j.out)); state.ExitCode() != exitInterrupted || saved == nil || saved.Step != j.loggedSteps() {
		t.Fatalf("it ends with %v after %d steps, having saved %+v", state, j.loggedSteps(), saved)
	}
	slate(t, words("train --resume --device cpu --accumulate 2 --out", j.out, "--log", j.log)...) // the rest comes from the save
	j.equalsUnbrokenRun()
}

func TestARunHoldsItsFolder(t *testing.T) {
	j := newJob(t, "--steps 1000000")
	first := child(t, j.args("--save-every 1")...)
	tensortest.Must(t, first.Start())
	ended := make(chan error, 1)
	go func() { ended <- first.Wait() }()
	for j.loggedSteps() < 2 && len(ended) == 0 {
		time.Sleep(time.Millisecond)
	}
	for range 5 {
		refused(t, "another run is using it", j.args("--steps 1")...)
		refused(t, "another run is using it", words("train --steps 1 --out", j.out)...)
		slate(t, words("generate --device cpu --tokens 1 --model", j.out)...)
	}
	tensortest.Must(t, first.Process.Kill())
	testenv.WantError(t, <-ended, "killed")
	// The second run left the log alone, and the lock dies with the first.
	readLog(t, j.log)
	mentions(t, slate(t, j.args(fmt.Sprint("--steps ", j.loggedSteps()+1))...), "resuming after step")
}

// A limit on the size of files stands in for a full disk. It lets the small files of a save through.
func TestFullDiskLeavesTheLastSaveWhole(t *testing.T) {
	testenv.Unhurried(t)
	j := newJob(t, "")
	slate(t, j.args("--steps 2")...)
	cmd := child(t, j.args("--steps 4")...)
	cmd.Args, cmd.Path = append([]string{"sh", "-c", `ulimit -f 64 && exec "$@"`, "sh"}, cmd.Args...), testenv.Must(exec.LookPath("sh"))
	output, err := cmd.CombinedOutput()
	if mentions(t, string(output), "step 4 was not saved"); err == nil {
		t.Error("the run succeeded")
	}
	mentions(t, slate(t, j.args("--steps 4")...), "resuming after step 2")
	if steps := len(readLog(t, j.log)); steps != 4 {
		t.Errorf("the log has %d steps", steps)
	}
}

// The warm-up covers both runs, so that the number of steps does not change the schedule.
func TestPresetResumesForMoreSteps(t *testing.T) {
	testenv.Unhurried(t)
	j := newJob(t, "")
	j.recipe = words("--device cpu --batch 2 --seq 8 --clip 0 --warmup 4 --steps 4")
	slate(t, j.args("--steps 2")...)
	mentions(t, slate(t, j.args("")...), "resuming after step 2")
	j.equalsUnbrokenRun()
}

func TestTheLastSaveMayBeTheWeightsAlone(t *testing.T) {
	testenv.Unhurried(t)
	j := newJob(t, "--steps 2")
	size := func() int64 { return testenv.Must(os.Stat(filepath.Join(j.out, "model.safetensors"))).Size() }
	loss := func() []float64 {
		var score logLine
		tensortest.Must(t, json.Unmarshal([]byte(slate(t, words("eval --device cpu --json --held-out 0.02 --model", j.out, "--data", prose(t))...)), &score))
		return []float64{score["loss"]}
	}
	slate(t, j.args("")...)
	whole, want := size(), loss()
	slate(t, j.args("--save-weights-only")...)
	follows(t, "in bfloat16", loss(), want, 1e-2)
	mentions(t, string(testenv.Must(os.ReadFile(filepath.Join(j.out, "config.json")))), `"bfloat16"`)
	if _, err := os.Stat(filepath.Join(j.out, "optimizer.safetensors")); err == nil || size() > whole*55/100 {
		t.Errorf("the optimizer is kept, or the weights take %d bytes of %d", size(), whole)
	}
	mentions(t, slate(t, j.args("--save-weights-only")...), "is finished")
	refused(t, "cannot go on", j.args("--steps 3")...)

	// A save before the last is whole, so a run that is stopped goes on.
	j = newJob(t, "--steps 3 --warmup 3 --save-every 1 --save-weights-only")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	run(ctx, j.args(""), streams{out: onLine{"step 1/", stop}, err: io.Discard})
	mentions(t, slate(t, j.args("")...), "resuming after step 1")
}

func TestResumeRefusesAnotherRun(t *testing.T) {
	j := newJob(t, "--steps 2")
	mentions(t, slate(t, j.args("")...), "no save to resume")
	mentions(t, slate(t, j.args("")...), "resuming after step 2")
	resume := words("train --resume --out", j.out)
	refused(t, "--batch=3, not 4", append(resume, "--batch=4")...)
	refused(t, "more than --steps 1", append(resume, "--steps=1")...)
	refused(t, "is not the data", append(resume, "--data", file(t, "other.txt", strings.Repeat("Other words. ", 99)))...)

	tensortest.Must(t, os.Truncate(filepath.Join(j.out, "optimizer.safetensors"), 1000))
	refused(t, "cannot resume", resume...)
	for state, want := range map[string]string{`{"version": 99, "step": "later"}`: "has version 99", `{"version": 1, "st`: "is damaged"} {
		tensortest.Must(t, os.WriteFile(filepath.Join(j.out, "trainer.json"), []byte(state), 0o666))
		refused(t, want, resume...)
	}
}
