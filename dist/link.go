package dist

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/slate/slate/internal/comm"
	"github.com/slate/slate/internal/comm/mpi"
)

const (
	// grace is how long a rank that has failed waits for the others to end by themselves.
	grace = 5 * time.Second
	// abortTime is how long MPI has to end the job, before this process just exits.
	abortTime = 2 * time.Second
	// backlog is how many collectives may be in flight before the next one blocks.
	backlog = 1024
	// protocol is the version of what ranks tell each other, and the first byte of every note.
	protocol = 1
)

// link is the one thread that calls MPI, which moves data only while it is being called.
// It does collectives in the order given, beside the computation.
type link struct {
	world   *mpi.World
	timeout time.Duration
	tasks   chan task
	failure atomic.Pointer[error] // of this rank's program, once that has ended

	name      atomic.Pointer[string] // for messages
	aborting  chan struct{}
	abortOnce sync.Once
}

type task struct {
	call comm.Call
	run  func() error // nil if meeting the other ranks is all
	done chan struct{}
}

func connect(ranks int, timeout time.Duration) (*link, error) {
	l := &link{timeout: timeout, tasks: make(chan task, backlog), aborting: make(chan struct{})}
	l.name.Store(new("a rank"))
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // for good: MPI ties its state to the thread
		err := l.start(ranks)
		if started <- err; err == nil {
			l.serve()
		}
	}()
	return l, <-started
}

func (l *link) start(ranks int) (err error) {
	defer l.watch("the start of the job").Stop()
	if l.world, err = mpi.Start(ranks); err != nil {
		return err
	}
	l.name.Store(new(fmt.Sprintf("rank %d of %d", l.world.Rank, l.world.Size)))
	return l.world.ShareCores()
}

// watch ends the job unless the timer is stopped within the timeout.
func (l *link) watch(what string) *time.Timer {
	return time.AfterFunc(l.timeout, func() {
		l.abort(fmt.Errorf("another rank has not responded for %v, at %v: if it is only slow, raise %s", l.timeout, what, timeoutVariable))
	})
}

func (l *link) serve() {
	for {
		select {
		case t, open := <-l.tasks:
			if !open {
				return
			}
			if err := l.do(t); err != nil {
				l.announce(err)
				l.world.Abort()
				return
			}
			close(t.done)
		case <-l.aborting:
			l.world.Abort()
			return
		}
	}
}

func (l *link) do(t task) error {
	defer l.watch(t.call.String()).Stop()
	if err := l.meet(t.call); err != nil || t.run == nil {
		return err
	}
	return t.run()
}

// meet waits for all ranks to reach a collective, and checks that it is the same one.
func (l *link) meet(call comm.Call) error {
	mine, err := binary.Append([]byte{protocol}, binary.LittleEndian, call)
	if err != nil {
		return err
	}
	notes, err := l.world.Meet(mine, l.aborting)
	if err != nil {
		return err
	}
	other := slices.IndexFunc(notes, func(note []byte) bool { return !bytes.Equal(note, mine) })
	if other < 0 {
		return nil
	}
	if failure := l.failure.Load(); failure != nil {
		return *failure
	}
	l.delayMismatchReport(notes)
	theirs, ok := decodeCall(notes[other])
	if !ok {
		return fmt.Errorf("rank %d runs another version of Slate: start the same program on all ranks", other)
	}
	return fmt.Errorf("it is at %v, but rank %d is at %v: all ranks must call the same collectives in the same order", call, other, theirs)
}

func decodeCall(note []byte) (call comm.Call, ok bool) {
	_, err := binary.Decode(note[1:], binary.LittleEndian, &call)
	return call, err == nil && note[0] == protocol
}

// delayMismatchReport holds back a rank's report of a mismatch, which all ranks see at once. A rank whose
// program has failed knows the cause, and reports at once. Failing that, one report is enough.
func (l *link) delayMismatchReport(notes [][]byte) {
	someEnded := slices.ContainsFunc(notes, func(note []byte) bool {
		call, _ := decodeCall(note)
		return call.Kind == comm.End
	})
	switch {
	case l.world.Rank > 0:
		time.Sleep(grace)
	case someEnded:
		time.Sleep(abortTime)
	}
}

// post queues a collective, and returns a function that waits for it. One that fails ends the job.
func (l *link) post(call comm.Call, run func() error) (wait func()) {
	t := task{call, run, make(chan struct{})}
	l.tasks <- t
	return func() { <-t.done }
}

// exchange returns every rank's message.
func (l *link) exchange(message []byte) [][]byte { return l.exchangeAt(comm.Exchange, message) }

func (l *link) exchangeAt(kind comm.Kind, message []byte) (messages [][]byte) {
	l.post(comm.Call{Kind: kind}, func() (err error) {
		messages, err = l.world.Exchange(message)
		return err
	})()
	return messages
}

// exchangeOutcomes tells the other ranks how this one's program ended, and returns the report of each:
// nothing if it succeeded, and else one byte followed by its error.
func (l *link) exchangeOutcomes(failure error) [][]byte {
	var report []byte
	if failure != nil {
		report = []byte("!" + failure.Error())
		l.failure.Store(&failure)
		defer time.AfterFunc(grace, func() { l.abort(failure) }).Stop()
	}
	return l.exchangeAt(comm.End, report)
}

// close leaves the job, after exchangeOutcomes.
func (l *link) close() {
	l.post(comm.Call{Kind: comm.End}, l.world.Finish)()
	close(l.tasks)
}

// abort ends the job, from any goroutine. It does not return.
func (l *link) abort(cause error) {
	l.announce(cause)
	select {}
}

// announce prints the first cause that it is given, and sees to it that the process ends.
func (l *link) announce(cause error) {
	l.abortOnce.Do(func() {
		fmt.Fprintf(os.Stderr, "\n%s ends the job: %v\n", *l.name.Load(), cause)
		close(l.aborting)
		// The thread may be stuck inside MPI, and no other may call it.
		time.AfterFunc(abortTime, func() { os.Exit(1) })
	})
}
