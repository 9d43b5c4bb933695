//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/internal/files"
	"github.com/slate/slate/internal/lm/train"
	"github.com/slate/slate/internal/testenv"
)

// buildRelease returns the path of the command as it was at a commit.
func buildRelease(t *testing.T, commit string) string {
	source, dir := shell{t, t.TempDir(), []string{"GOWORK=off"}}, t.TempDir()
	archive, program := filepath.Join(dir, "source.tar"), filepath.Join(dir, "slate")
	shell{t, testenv.Root(t), nil}.run("git", "archive", "--output", archive, commit)
	source.run("tar", "-xf", archive)
	source.run("go", slices.Concat(words("build -o", program), quickBuild, words("./cmd/slate"))...)
	return program
}

func TestWhatAReleaseSavedResumes(t *testing.T) {
	testenv.Long(t)
	requireGit(t)
	var chats, pairs strings.Builder
	for n := range 30 {
		question, answer := fmt.Sprint("the number ", n*n), strings.Repeat(fmt.Sprint(" a", n), 1+n%7)
		fmt.Fprintf(&chats, `{"messages": [{"role": "user", "content": %q}, {"role": "assistant", "content": %q}]}`+"\n", question, answer)
		fmt.Fprintf(&pairs, "%s,%s\n", question, answer)
	}
	start, chatFile := smallModel(t), file(t, "chats.jsonl", chats.String())
	recipes := map[string][]string{
		"default text": words("--seq 16"),
		"text":         words("--seq 16 --held-out 0.05 --seed 3 --data", prose(t), "--model", start),
		"chats":        words("--seq 96 --held-out 0.1 --dropout=false --data", chatFile, "--model", start),
		"split chats":  words("--seq 24 --dropout=false --data", chatFile, "--model", start),
		"completions":  words("--clip 0 --column q,a --data", file(t, "pairs.csv", "q,a\n"+pairs.String())),
	}
	commits := strings.Fields(string(testenv.Must(os.ReadFile(filepath.Join(testenv.Root(t), ".ci", "releases")))))
	if len(commits) == 0 {
		t.Fatal(".ci/releases lists no commit")
	}
	for _, commit := range commits {
		release := buildRelease(t, commit)
		for name, recipe := range recipes {
			t.Run(fmt.Sprintf("%.7s/%s", commit, name), func(t *testing.T) { resumeRelease(t, release, recipe) })
		}
		t.Run(fmt.Sprintf("%.7s/corrected rows", commit), func(t *testing.T) { resumeCorrected(t, release, start, chatFile) })
	}
}

// resumeRelease has a release save after half its steps, and compares the rest of the run by today's command and by the release.
// The warm-up covers all the steps, so that their number does not change the schedule.
func resumeRelease(t *testing.T, release string, recipe []string) {
	cache, dir := t.TempDir(), t.TempDir()
	t.Setenv(files.CacheVariable, cache)
	old, saved := shell{t, dir, nil}, filepath.Join(dir, "saved")
	common := slices.Concat(words("train --device cpu --batch 4 --lr 3e-3 --warmup 16"), recipe)
	old.run(release, append(common, "--steps=16", "--log=whole.log")...)
	old.run(release, append(common, "--steps=8", "--log=saved/log", "--out=saved")...)
	want := readLog(t, filepath.Join(dir, "whole.log"))[8:]

	for _, tokens := range []string{"the release's cache", "no cache"} {
		out := filepath.Join(t.TempDir(), "out")
		testenv.Check(t, os.CopyFS(out, os.DirFS(saved)))
		log := filepath.Join(out, "log")
		mentions(t, slate(t, words("train --device cpu --resume --steps 16 --out", out, "--log", log)...), "resuming after step 8")
		for _, field := range words("loss val_loss lr") {
			follows(t, field+" with "+tokens, column(readLog(t, log)[8:], field), column(want, field), 1e-4)
		}
		testenv.Check(t, os.RemoveAll(cache))
	}
}

// resumeCorrected goes on from a release's save of rows whose system column the first release left out.
func resumeCorrected(t *testing.T, release, start, otherData string) {
	cache, out := t.TempDir(), filepath.Join(t.TempDir(), "out")
	t.Setenv(files.CacheVariable, cache)
	data := file(t, "a.jsonl", `{"system": "Be brief.", `+tide+"}")
	shell{t, t.TempDir(), nil}.run(release, words("train --device cpu --batch 1 --steps 1 --model", start, "--data", data, "--out", out)...)
	resume := words("train --device cpu --resume --steps 2 --out", out)
	refused(t, "is not the data", append(resume, "--data", otherData)...)
	before := testenv.Must(train.ReadState(out)).Corpus
	output := slate(t, resume...)
	if changed := testenv.Must(train.ReadState(out)).Corpus != before; changed != strings.Contains(output, "the remaining batches change") {
		t.Errorf("whether the tokens changed is %v, and it says:\n%s", changed, output)
	}
}
