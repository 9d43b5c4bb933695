package conformance

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/tensor"
)

func TestCorpus(t *testing.T) {
	cases, err := load(corpusDir(t))
	if err != nil {
		t.Fatal(err)
	}
	devices := tensor.Devices()
	t.Logf("%d cases on %v", len(cases), devices)
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			if err := runEveryWay(c, devices); err != nil {
				t.Error(err)
			}
		})
	}
}

func corpusDir(t *testing.T) string {
	dir := os.Getenv("SLATE_CONFORMANCE")
	if dir == "" {
		return testenv.Shared(t, "conformance")
	}
	if filepath.IsAbs(dir) {
		return dir
	}
	// A test runs in its package's folder, but the command is typed at the root, or else in that folder.
	fromRoot := filepath.Join(testenv.Root(t), dir)
	if _, err := os.Stat(fromRoot); err != nil {
		return dir
	}
	return fromRoot
}

// testCase is one line of the corpus.
type testCase struct {
	name string
	runner
}

type runner interface {
	// validate finds what would make the case meaningless, before anything runs.
	validate() error
	// run returns the first way in which the library differs from what the case wants.
	run(s *tensor.Scope, m mode) error
}

var corpusFiles = []struct {
	name string
	new  func() runner
}{
	{"programs", func() runner { return new(program) }},
	{"ops", func() runner { return new(program) }},
	{"optim", func() runner { return new(optimCase) }},
}

func load(dir string) ([]testCase, error) {
	var cases []testCase
	for _, file := range corpusFiles {
		path := filepath.Join(dir, file.name+".jsonl")
		data, err := readWatched(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for i, line := range bytes.Split(bytes.TrimPrefix(data, []byte("\ufeff")), []byte("\n")) {
			if len(bytes.TrimSpace(line)) == 0 {
				continue
			}
			c, err := parse(line, file.new())
			if err != nil {
				return nil, fmt.Errorf("%s:%d: %w", path, i+1, err)
			}
			c.name = file.name + "/" + c.name
			cases = append(cases, c)
		}
	}
	if len(cases) == 0 {
		return nil, fmt.Errorf("there is no case in %s: it needs programs.jsonl, ops.jsonl or optim.jsonl", dir)
	}
	return cases, nil
}

// readWatched reads a file by a path that starts in the package's folder. The go command repeats a
// cached pass unless a file at such a path has changed, and would not notice one outside the module.
func readWatched(path string) ([]byte, error) {
	if here, err := os.Getwd(); err == nil {
		if relative, err := filepath.Rel(here, path); err == nil {
			_, _ = os.Stat(here + string(filepath.Separator) + relative)
		}
	}
	return os.ReadFile(path)
}

func parse(line []byte, r runner) (testCase, error) {
	var header struct{ Name string }
	if err := json.Unmarshal(line, &header); err != nil {
		return testCase{}, err
	}
	if err := json.Unmarshal(line, r); err != nil {
		return testCase{}, err
	}
	return testCase{header.Name, r}, r.validate()
}

// exact is a part of a case in which an unknown field is an error, since it would go unchecked.
type exact[T any] struct{ value T }

func (e *exact[T]) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(&e.value)
}

type way string

const (
	byDefault way = "by default"
	strict    way = "under Strict"
	releasing way = "releasing"
	deferred  way = "deferred, and evicted at random"
)

type mode struct {
	float dtype.DType
	way   way
}

func runEveryWay(r runner, devices []tensor.Device) error {
	var failures []error
	for _, device := range devices {
		for _, float := range []dtype.DType{dtype.Float64, dtype.Float32} {
			for _, way := range []way{byDefault, strict, releasing, deferred} {
				if _, err := runOnce(r, device, mode{float, way}); err != nil {
					failures = append(failures, fmt.Errorf("%s, %s, %s: %w", device, float, way, err))
				}
			}
		}
	}
	return errors.Join(failures...)
}

var seeds atomic.Uint64

func runOnce(r runner, device tensor.Device, m mode) (stats tensor.Stats, err error) {
	var opts []tensor.Option
	if m.way == strict {
		opts = append(opts, tensor.Strict())
	}
	err = tensor.Run(device, func(s *tensor.Scope) error {
		if m.way == deferred {
			tensortest.Misbehave(s, seeds.Add(1))
		}
		err := s.Do(func() error { return r.run(s, m) })
		if stats = s.Stats(); stats.InUseBytes != 0 {
			err = errors.Join(err, fmt.Errorf("%d bytes leaked", stats.InUseBytes))
		}
		return err
	}, opts...)
	return stats, err
}
