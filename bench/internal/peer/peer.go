// Package peer times Slate beside a Python program, in one run and in the same way.
//
// A peer's script is an ordinary module. A case is one of its functions, which prepares its data and
// returns the work to time, a function of no arguments. If the script has a function sync, that is
// called before and after each timing:
//
//	def add(n: int) -> Callable[[], object]:
//	    a, b = torch.randn(n), torch.randn(n)
//	    return lambda: a + b
//
// The Go side takes turns with it, so that both meet the same drift of the machine:
//
//	python, err := peer.Start(script)
//	table := peer.NewTable(os.Stdout, "PyTorch")
//	result, err := peer.Compare(peer.Loop(add, s.Sync), python.Case("add", n), peer.Plan{})
//	table.Add("add", result, 0.8)
package peer

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

//go:embed serve.py
var server string

// Python is a running script. It is for one goroutine at a time.
type Python struct {
	cmd      *exec.Cmd
	dir      string
	requests io.WriteCloser
	replies  *json.Decoder
	cases    int
}

// Start runs a script with the interpreter that SLATE_PYTHON names, or python3, adding env
// ("KEY=value") to the environment. It does not wait for the script to load.
func Start(script string, env ...string) (_ *Python, err error) {
	p := &Python{}
	if p.dir, err = os.MkdirTemp("", "slate-peer"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("set SLATE_PYTHON to a Python that can run the peer: %w", err), os.RemoveAll(p.dir))
		}
	}()
	path := filepath.Join(p.dir, "peer.py") // Triton reads the source of a kernel from its file
	if err := os.WriteFile(path, []byte(script), 0o600); err != nil {
		return nil, err
	}
	p.cmd = exec.Command(cmp.Or(os.Getenv("SLATE_PYTHON"), "python3"), "-c", server, path)
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), env...), os.Stderr
	if p.requests, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	replies, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.replies = json.NewDecoder(replies)
	return p, p.cmd.Start()
}

// Close ends the script and waits for it.
func (p *Python) Close() error {
	return errors.Join(p.requests.Close(), p.cmd.Wait(), os.RemoveAll(p.dir))
}

type request struct {
	Function string `json:"function"`
	Args     []any  `json:"args"`
	Case     int    `json:"case"` // 0 for a plain call
	Repeats  int    `json:"repeats"`
	Peak     bool   `json:"peak"`
}

// Call calls a function of the script and decodes what it returns into result, which may be nil.
// Arguments and result travel as JSON.
func (p *Python) Call(result any, function string, args ...any) error {
	return p.ask(result, request{Function: function, Args: args})
}

// Case returns the timer of a case. The script prepares it at its first timing, and keeps
// only one case prepared at a time.
func (p *Python) Case(function string, args ...any) Timer {
	p.cases++
	id := p.cases
	return func(repeats int) (time.Duration, error) {
		var seconds float64
		err := p.ask(&seconds, request{Function: function, Args: args, Case: id, Repeats: repeats})
		return time.Duration(seconds * float64(time.Second)), err
	}
}

func (p *Python) ask(result any, r request) error {
	var reply struct {
		Result json.RawMessage
		Error  string
	}
	err := json.NewEncoder(p.requests).Encode(r)
	if err == nil {
		err = p.replies.Decode(&reply)
	}
	switch {
	case err != nil:
		return fmt.Errorf("the peer did not answer (does SLATE_PYTHON have the packages that it imports?): %w", err)
	case reply.Error != "":
		return fmt.Errorf("the peer's %s failed:\n%s", r.Function, reply.Error)
	case result == nil:
		return nil
	}
	return json.Unmarshal(reply.Result, result)
}
