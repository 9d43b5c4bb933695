package main

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/slate/slate/bench/internal/peer"
)

// gateScript follows each peer's script.
//
//go:embed gate.py
var gateScript string

const pollTime = 20 * time.Millisecond

// field is all the peers' processes, which get ready together.
type field struct {
	dir      string
	entrants []*entrant
}

// entrant is a process that does one piece of work in one mode.
type entrant struct {
	*peer.Python
	mode  string
	timer peer.Timer    // of its case, once that has run
	gate  string        // the file that lets its compiled code run
	done  chan struct{} // closed once it has loaded and, if it compiles, done its work once
	err   error         // by then
}

func compiles(mode string) bool { return mode == "compile" || mode == "graphs" }

// enter starts a process for each mode. Those that compile call first, which is held at the gate until their turn.
func (f *field) enter(script string, modes []string, first func(*entrant) error) (entrants []*entrant) {
	for _, mode := range modes {
		e := &entrant{mode: mode, gate: filepath.Join(f.dir, fmt.Sprint(len(f.entrants))), done: make(chan struct{})}
		f.entrants, entrants = append(f.entrants, e), append(entrants, e)
		go func() {
			defer close(e.done)
			if e.Python, e.err = peer.Start(script + "\n" + gateScript); e.err == nil {
				e.err = e.Call(nil, "hold_compiled_code", e.gate)
			}
			if e.err == nil && compiles(mode) {
				e.err = first(e)
			}
		}()
	}
	return entrants
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// awaitReady waits until no peer is using the processor.
func (f *field) awaitReady() {
	start := time.Now()
	for _, e := range f.entrants {
		for waiting := true; waiting; {
			select {
			case <-e.done:
				waiting = false
			case <-time.After(pollTime):
				waiting = !exists(e.gate + ".waiting")
			}
		}
	}
	fmt.Printf("The peers took %.0f s to load and compile, all at once\n", time.Since(start).Seconds())
}

// takeTurn opens the gate, measures, and ends the process, since the card cannot hold them all.
func (e *entrant) takeTurn(measure func(*entrant) (cost, error)) (c cost, err error) {
	if err = e.release(); err == nil {
		c, err = measure(e)
	}
	return c, errors.Join(err, e.end())
}

func (e *entrant) release() error {
	if err := os.WriteFile(e.gate, nil, 0o600); err != nil {
		return err
	}
	<-e.done
	return e.err
}

func (e *entrant) end() error {
	python := e.Python
	if e.Python = nil; python == nil {
		return nil
	}
	return python.Close()
}
