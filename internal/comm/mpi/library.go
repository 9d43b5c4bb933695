// Package mpi calls Open MPI, which it loads at run time.
//
// MPI fixes an interface for source code only. What is written here is the binary interface of
// Open MPI 3 to 5: a handle is the address of one of the library's variables.
package mpi

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"unsafe"

	"github.com/slate/slate/internal/dynlib"
)

// The constants of mpi.h that are used.
const (
	inPlace        = 1   // MPI_IN_PLACE
	threadFunneled = 1   // MPI_THREAD_FUNNELED
	commTypeShared = 0   // MPI_COMM_TYPE_SHARED
	ignoreStatus   = 0   // MPI_STATUS_IGNORE
	maxErrorString = 256 // MPI_MAX_ERROR_STRING
)

// The major versions of Open MPI that share one binary interface.
const oldest, newest = 3, 5

// The functions of mpi.h that are used.
var (
	mpiInitThread, mpiFinalize, mpiAbort, mpiErrorString, mpiSetErrhandler dynlib.Func
	mpiCommRank, mpiCommSize, mpiCommSplitType, mpiTest, mpiIallgather     dynlib.Func
	mpiBcast, mpiAllreduce, mpiAllgather, mpiReduceScatterBlock            dynlib.Func
)

var functions = map[string]*dynlib.Func{
	"MPI_Init_thread":          &mpiInitThread,
	"MPI_Finalize":             &mpiFinalize,
	"MPI_Abort":                &mpiAbort,
	"MPI_Error_string":         &mpiErrorString,
	"MPI_Comm_set_errhandler":  &mpiSetErrhandler,
	"MPI_Comm_rank":            &mpiCommRank,
	"MPI_Comm_size":            &mpiCommSize,
	"MPI_Comm_split_type":      &mpiCommSplitType,
	"MPI_Test":                 &mpiTest,
	"MPI_Iallgather":           &mpiIallgather,
	"MPI_Bcast":                &mpiBcast,
	"MPI_Allreduce":            &mpiAllreduce,
	"MPI_Allgather":            &mpiAllgather,
	"MPI_Reduce_scatter_block": &mpiReduceScatterBlock,
}

// The handles of mpi.h that are used.
var (
	commWorld, infoNull, errorsReturn, opSum, opMin, opMax uintptr
	typeByte, typeInt32, typeInt64, typeFloat, typeDouble  uintptr
)

var handles = map[string]*uintptr{
	"ompi_mpi_comm_world":    &commWorld,
	"ompi_mpi_info_null":     &infoNull,
	"ompi_mpi_errors_return": &errorsReturn,
	"ompi_mpi_op_sum":        &opSum,
	"ompi_mpi_op_min":        &opMin,
	"ompi_mpi_op_max":        &opMax,
	"ompi_mpi_byte":          &typeByte,
	"ompi_mpi_int32_t":       &typeInt32,
	"ompi_mpi_int64_t":       &typeInt64,
	"ompi_mpi_float":         &typeFloat,
	"ompi_mpi_double":        &typeDouble,
}

// defaults are settings that the libraries read as they load. The user's environment overrides them.
var defaults = map[string]string{
	// A call that waits for other ranks must leave the core to the computation that it overlaps.
	"OMPI_MCA_mpi_yield_when_idle": "1",
	// The caches of memory registered for RDMA learn that pages are gone by hooking the C library.
	// Go makes its system calls itself, so they would go on sending from pages that a pool has given back.
	"OMPI_MCA_mpi_leave_pinned": "0",
	"UCX_MEM_EVENTS":            "n",
	"FI_MR_CACHE_MAX_COUNT":     "0",
}

const cure = "install Open MPI (on Debian, apt install openmpi-bin), or list its folder in LD_LIBRARY_PATH"

// Installed is the library that was found.
type Installed struct{ Version, Path string }

// Load opens the library, once, and checks its binary interface. It does not start MPI.
func Load() (Installed, error) { return load() }

var load = sync.OnceValues(func() (Installed, error) {
	lib, err := open()
	if err != nil {
		return Installed{}, err
	}
	version, err := identify(lib)
	if err != nil {
		return Installed{}, err
	}
	for name, handle := range handles {
		if *handle, err = lib.Symbol(name); err != nil {
			return Installed{}, err
		}
	}
	return Installed{Version: version, Path: lib.Path}, lib.Bind(functions)
})

func open() (*dynlib.Library, error) {
	for name, value := range defaults {
		if _, set := os.LookupEnv(name); !set {
			if err := os.Setenv(name, value); err != nil {
				return nil, err
			}
		}
	}
	// The later names are opened only to say whose they are.
	files := []string{"libmpi.so.40", "libmpi.so.12", "libmpich.so.12", "libmpi.so"}
	lib, err := dynlib.Open(dynlib.Spec{Title: "Open MPI", Files: files, Folders: launcherFolders(), Global: true, Cure: cure})
	if missing, ok := errors.AsType[*dynlib.MissingError](err); ok && missing.Cause == nil {
		return nil, fmt.Errorf("the library of Open MPI (%s) was not found: %s", files[0], cure)
	}
	return lib, err
}

// identify returns the version of an Open MPI that will do. It asks by the one call that needs no handle and no start.
func identify(lib *dynlib.Library) (string, error) {
	var version dynlib.Func
	if err := lib.Bind(map[string]*dynlib.Func{"MPI_Get_library_version": &version}); err != nil {
		return "", err
	}
	const longestOfAnyMPI = 32 << 10 // MPICH writes up to 8,192 bytes, and Open MPI 256
	buffer := make([]byte, longestOfAnyMPI)
	var length int32
	version.Call(uintptr(unsafe.Pointer(&buffer[0])), uintptr(unsafe.Pointer(&length)))
	text := dynlib.BufferString(buffer)
	number, _, _ := strings.Cut(strings.TrimPrefix(text, "Open MPI v"), ",")
	return number, checkVersion(lib.Path, text)
}

func checkVersion(path, version string) error {
	var major int
	if _, err := fmt.Sscanf(version, "Open MPI v%d.", &major); err == nil && major >= oldest && major <= newest {
		return nil
	}
	name, _, _ := strings.Cut(version, "\n")
	name, _, _ = strings.Cut(name, ",")
	return fmt.Errorf("%s is %q, and only the binary interface of Open MPI %d to %d is supported: %s",
		path, strings.Join(strings.Fields(name), " "), oldest, newest, cure)
}

//go:uintptrescapes
func call(f *dynlib.Func, args ...uintptr) error {
	code := int32(f.Call(args...))
	if code == 0 {
		return nil
	}
	text := make([]byte, maxErrorString)
	var length int32
	mpiErrorString.Call(uintptr(code), uintptr(unsafe.Pointer(&text[0])), uintptr(unsafe.Pointer(&length)))
	return fmt.Errorf("%s failed: %s", f.Name, dynlib.BufferString(text))
}
