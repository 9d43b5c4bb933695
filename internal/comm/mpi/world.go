package mpi

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/slate/slate/internal/dynlib"
)

// World is the ranks of a job. All its methods must be called on the thread that called Start.
type World struct {
	Rank, Size           int
	LocalRank, LocalSize int // among the ranks on this machine

	local   uintptr // their communicator
	scratch []byte  // for one piece of a transfer
}

var started atomic.Bool

// Start joins a job that has the given number of ranks. The goroutine must be locked to its thread.
func Start(ranks int) (*World, error) {
	if started.Swap(true) {
		return nil, errors.New("MPI can start only once in a process: do all the work inside one call of dist.Run")
	}
	restore, err := keepSignals()
	if err != nil {
		return nil, err
	}
	defer restore()
	installed, err := Load()
	if err != nil {
		return nil, err
	}
	var level int32
	if err := call(&mpiInitThread, 0, 0, threadFunneled, uintptr(unsafe.Pointer(&level))); err != nil {
		return nil, err
	}
	if level < threadFunneled {
		return nil, errors.New("this Open MPI does not allow a program to have threads: " + cure)
	}
	if err := call(&mpiSetErrhandler, commWorld, errorsReturn); err != nil {
		return nil, err
	}
	w := &World{}
	if w.Rank, w.Size, err = placeIn(commWorld); err != nil {
		return nil, err
	}
	if w.Size != ranks && os.Getenv("OMPI_COMM_WORLD_SIZE") != "" {
		return nil, fmt.Errorf("mpirun started %d ranks, but Open MPI %s at %s joined %d: list the lib folder of that mpirun's own installation in %s",
			ranks, installed.Version, installed.Path, w.Size, dynlib.PathVariable)
	}
	if w.Size != ranks {
		return nil, fmt.Errorf("%d ranks were started, but Open MPI joined %d: under Slurm, use srun --mpi=pmix, or mpirun", ranks, w.Size)
	}
	if err := call(&mpiCommSplitType, commWorld, commTypeShared, uintptr(w.Rank), infoNull, uintptr(unsafe.Pointer(&w.local))); err != nil {
		return nil, err
	}
	w.LocalRank, w.LocalSize, err = placeIn(w.local)
	return w, err
}

func placeIn(comm uintptr) (rank, size int, err error) {
	var r, n int32
	err = errors.Join(call(&mpiCommRank, comm, uintptr(unsafe.Pointer(&r))), call(&mpiCommSize, comm, uintptr(unsafe.Pointer(&n))))
	return int(r), int(n), err
}

// Finish leaves the job. All ranks must call it.
func (*World) Finish() error { return call(&mpiFinalize) }

// Abort has the launcher end every rank, with exit status 1.
func (*World) Abort() { mpiAbort.Call(commWorld, 1) }

// How Meet waits: it polls for spinTime, and from then on sleeps between polls.
const (
	spinTime  = 500 * time.Microsecond
	sleepTime = time.Millisecond
)

// ErrStopped is returned by a Meet that was told to stop. Only Abort may follow.
var ErrStopped = errors.New("the wait for the other ranks was stopped")

// Meet waits for all ranks to call it, and returns the note of each. The notes have one length.
// Unlike MPI's blocking calls it takes next to no processor time while it waits.
func (w *World) Meet(note []byte, stop <-chan struct{}) ([][]byte, error) {
	n := len(note)
	all := w.room(n * w.Size) // MPI writes there between calls, and even after a stop
	copy(all[w.Rank*n:], note)
	var request uintptr
	err := call(&mpiIallgather, inPlace, 0, typeByte, uintptr(first(all)), uintptr(n), typeByte, commWorld, uintptr(unsafe.Pointer(&request)))
	var done int32
	for start := time.Now(); err == nil && done == 0; {
		if time.Since(start) > spinTime {
			select {
			case <-stop:
				return nil, ErrStopped
			case <-time.After(sleepTime):
			}
		}
		err = call(&mpiTest, uintptr(unsafe.Pointer(&request)), uintptr(unsafe.Pointer(&done)), ignoreStatus)
	}
	return slices.Collect(slices.Chunk(slices.Clone(all), n)), err
}

// ShareCores lowers GOMAXPROCS to this rank's share of the cores that it may run on.
// Ranks that the launcher did not bind to cores of their own would each try to use them all. A
// GOMAXPROCS in the environment is left as it is.
func (w *World) ShareCores() error {
	mine := allowedCores()
	all := make([]byte, len(mine)*w.LocalSize)
	n := uintptr(len(mine))
	if err := call(&mpiAllgather, uintptr(first(mine)), n, typeByte, uintptr(first(all)), n, typeByte, w.local); err != nil {
		return err
	}
	if share := shareOf(mine, all); share < runtime.GOMAXPROCS(0) && os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(share)
	}
	return nil
}

// shareOf divides each core equally among the ranks that may run on it. Mine has a 1 for each
// core that this rank may use, and all is such a list for every rank, this one included.
func shareOf(mine, all []byte) int {
	share := 0.0
	for core, allowed := range mine {
		users := 0
		for i := core; i < len(all); i += len(mine) {
			users += int(all[i])
		}
		share += float64(allowed) / float64(max(users, 1))
	}
	const rounding = 1e-6
	return max(1, int(share+rounding))
}

// room returns scratch memory, which the next call takes back.
func (w *World) room(bytes int) []byte {
	if len(w.scratch) < bytes {
		w.scratch = make([]byte, max(bytes, pieceBytes))
	}
	return w.scratch[:bytes]
}

func first(data []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(data)) }
