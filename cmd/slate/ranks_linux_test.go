package main

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/slate/slate/internal/comm/mpi/mpitest"
	"github.com/slate/slate/internal/lm/savedir"
	"github.com/slate/slate/internal/testenv"
)

// cluster runs the command, alone or under mpirun.
type cluster struct {
	*testing.T
	slate, log, out string
}

type loggedStep struct {
	Step, Ranks int
	Loss        float64
	HeldOut     float64 `json:"val_loss"`
}

func TestRanks(t *testing.T) {
	testenv.Long(t)
	mpitest.Require(t)
	t.Setenv("SLATE_CACHE", t.TempDir())
	t.Setenv(childVariable, "1")
	slate := testenv.Must(os.Executable())
	for name, test := range map[string]func(cluster){
		"follow one process":    cluster.followOneProcess,
		"more ranks than rows":  cluster.outnumberTheRows,
		"lean runs":             cluster.followLeanRuns,
		"stop and resume":       cluster.stopAndResume,
		"one is killed":         cluster.loseARank,
		"disagreement is found": cluster.disagree,
		"other weights":         cluster.disagreeOnWeights,
		"a held folder":         cluster.meetAHeldFolder,
		"doctor finds Open MPI": cluster.askTheDoctor,
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			test(cluster{t, slate, filepath.Join(dir, "log"), filepath.Join(dir, "out")})
		})
	}
}

// train returns a command line. Later flags override earlier ones.
func (c cluster) train(flags ...string) []string {
	return slices.Concat([]string{c.slate, "train", "--device=cpu", "--steps=20", "--batch=7", "--seq=16", "--log", c.log}, flags)
}

// run trains to the end, and returns the log. With 0 ranks there is no mpirun.
func (c cluster) run(ranks int, flags ...string) []loggedStep {
	c.Helper()
	args := c.train(flags...)
	cmd := exec.Command(args[0], args[1:]...)
	if ranks > 0 {
		cmd = mpitest.Command(c, ranks, args...)
	}
	output, err := cmd.CombinedOutput()
	if err != nil || bytes.Count(output, []byte("model: ")) != 1 || ranks > 1 && !bytes.Contains(output, []byte("ended with identical weights")) {
		c.Fatalf("%d ranks must print once, and end with identical weights (%v):\n%s", ranks, err, output)
	}
	steps := c.logged()
	if last := steps[len(steps)-1]; last.Ranks != max(ranks, 1) {
		c.Errorf("the log of %d ranks has %+v", ranks, last)
	}
	return steps
}

// logged returns the whole lines of the log so far.
func (c cluster) logged() (steps []loggedStep) {
	text, _ := os.ReadFile(c.log) // it may not exist yet
	for line := range bytes.Lines(text) {
		var step loggedStep
		if json.Unmarshal(line, &step) == nil {
			steps = append(steps, step)
		}
	}
	return steps
}

func (c cluster) follows(got, want []loggedStep) {
	c.Helper()
	near := func(a, b loggedStep) bool {
		return a.Step == b.Step && math.Abs(a.Loss-b.Loss) <= 1e-3 && math.Abs(a.HeldOut-b.HeldOut) <= 1e-3
	}
	if !slices.EqualFunc(got, want, near) {
		c.Errorf("the log has\n%+v\nbut that of one process has\n%+v", got, want)
	}
}

func (c cluster) followLeanRuns() {
	for _, flags := range [][]string{{"--steps=3", "--lora=4", "--quantize=nf4"}, {"--steps=3", "--lr=3e-4", "--optimizer=adamw8bit"}} {
		want := c.run(0, flags...)
		c.follows(c.run(2, flags...), want)
	}
}

func (c cluster) followOneProcess() {
	want := c.run(0, "--held-out=0.002", "--eval-every=10")
	if want[19].HeldOut == 0 || want[19].Loss > want[0].Loss-1 {
		c.Fatalf("one process did not learn and evaluate: %+v", want)
	}
	c.follows(c.run(2, "--held-out=0.002", "--eval-every=10"), want)
	c.follows(c.run(3, "--held-out=0.002", "--eval-every=10", "--accumulate=3"), want)
}

// Only the answers count here, so the ranks' counts of targets differ too.
func (c cluster) outnumberTheRows() {
	var rows strings.Builder
	for n := range 40 {
		rows.WriteString(`{"prompt": "` + strconv.Itoa(n) + `:", "completion": "` + strings.Repeat("ab", 1+n%9) + `"}` + "\n")
	}
	data := filepath.Join(c.TempDir(), "rows.jsonl")
	if err := os.WriteFile(data, []byte(rows.String()), 0o666); err != nil {
		c.Fatal(err)
	}
	flags := []string{"--data", data, "--batch=2", "--steps=6", "--clip=0", "--held-out=0.1"}
	want := c.run(0, flags...)
	c.follows(c.run(3, append(flags, "--out", c.out)...), want)
}

// disturb starts two ranks that save often, calls fault once they are under way, and waits for the job to fail.
func (c cluster) disturb(fault func(mpirun, rank int), flags ...string) (output string) {
	var printed bytes.Buffer
	cmd := mpitest.Command(c, 2, c.train(append(flags, "--out", c.out)...)...)
	cmd.Stdout, cmd.Stderr = &printed, &printed
	if err := cmd.Start(); err != nil {
		c.Fatal(err)
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for len(c.logged()) < 5 {
		select {
		case err := <-ended:
			c.Fatalf("the job ended early (%v):\n%s", err, &printed)
		case <-time.After(2 * time.Millisecond):
		}
	}
	fault(cmd.Process.Pid, c.lastChildOf(cmd.Process.Pid))
	if <-ended == nil {
		c.Fatalf("the job succeeded:\n%s", &printed)
	}
	return printed.String()
}

func (c cluster) lastChildOf(parent int) (child int) {
	files, _ := filepath.Glob("/proc/[0-9]*/status") // the pattern is well formed
	for _, file := range files {
		status, _ := os.ReadFile(file) // the process may have ended
		if bytes.Contains(status, []byte("\nPPid:\t"+strconv.Itoa(parent)+"\n")) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			child = max(child, pid)
		}
	}
	if child == 0 {
		c.Fatal("mpirun has no ranks")
	}
	return child
}

func (c cluster) signal(pid int, s syscall.Signal) {
	if err := syscall.Kill(pid, s); err != nil {
		c.Fatal(err)
	}
}

func (c cluster) stopAndResume() {
	const steps = "--steps=40"
	want := c.run(0, steps)
	for _, ask := range []func(mpirun, rank int){
		func(_, rank int) { c.signal(rank, syscall.SIGINT) },
		func(mpirun, _ int) { c.signal(mpirun, syscall.SIGUSR1) },
	} {
		dir := c.TempDir()
		c.log, c.out = filepath.Join(dir, "log"), filepath.Join(dir, "out")
		output := c.disturb(ask, steps)
		done := len(c.logged())
		if said := "after step " + strconv.Itoa(done) + ", which is saved"; strings.Count(output, said) != 1 {
			c.Fatalf("the job did not say %q once:\n%s", said, output)
		}
		got := c.run(3, steps, "--out", c.out, "--resume")
		if c.follows(got, want); got[done-1].Ranks != 2 {
			c.Errorf("the resumed run took step %d again", done)
		}
	}
}

func (c cluster) loseARank() {
	const steps = "--steps=40"
	output := c.disturb(func(_, rank int) { c.signal(rank, syscall.SIGKILL) }, steps, "--save-every=1")
	if !strings.Contains(output, "signal 9") { // a job that hangs instead meets mpitest's limit
		c.Errorf("the job said:\n%s", output)
	}
	got := c.run(0, steps, "--out", c.out, "--resume")
	if c.follows(got, c.run(0, steps)); got[3].Ranks != 2 {
		c.Errorf("the save of step 4 was lost: %+v", got)
	}
}

func (c cluster) disagree() {
	other := filepath.Join(c.TempDir(), "other.txt")
	if err := os.WriteFile(other, bytes.Repeat([]byte("some other text\n"), 100), 0o666); err != nil {
		c.Fatal(err)
	}
	for flag, want := range map[string]string{
		"--lr=0.5":                   `disagree on --lr: rank 0 has "0.003", but rank 1 has "0.5"`,
		"--preset=smollm2-135m":      "disagree on --preset",
		"--data=" + other:            "disagree on the data",
		"--data=" + other + ".never": ".never does not exist",
	} {
		output, err := mpitest.Command(c, 1, slices.Concat(c.train(), []string{":", "-n", "1"}, c.train(flag))...).CombinedOutput()
		if err == nil || bytes.Count(output, []byte(want)) != 1 || c.logged() != nil {
			c.Errorf("with %s on one rank, the job ended with %v, and did not say %q once before training:\n%s", flag, err, want, output)
		}
	}
}

func (c cluster) disagreeOnWeights() {
	other := c.out + "2"
	c.run(0, "--steps=1", "--out", c.out)
	c.run(0, "--steps=2", "--out", other)
	output, err := mpitest.Command(c, 1, slices.Concat(c.train("--model", c.out), []string{":", "-n", "1"}, c.train("--model", other))...).CombinedOutput()
	if err == nil || !bytes.Contains(output, []byte("disagree on the checksum of the model's weights")) {
		c.Errorf("the job ended with %v, and said:\n%s", err, output)
	}
}

func (c cluster) meetAHeldFolder() {
	defer testenv.Must(savedir.Hold(c.out)).Release()
	output, err := mpitest.Command(c, 2, c.train("--out", c.out, "--resume")...).CombinedOutput()
	if err == nil || bytes.Count(output, []byte("another run is using it")) != 1 || c.logged() != nil {
		c.Errorf("the job ended with %v, and said:\n%s", err, output)
	}
}

func (c cluster) askTheDoctor() {
	output, err := exec.Command(c.slate, "doctor").CombinedOutput()
	if err != nil || !regexp.MustCompile(`(?m)^Open MPI +[3-5]\.\S+, at /\S*libmpi`).Match(output) {
		c.Errorf("doctor ended with %v, and said:\n%s", err, output)
	}
}
