// Package nccl runs collectives between GPUs through NVIDIA's NCCL, which it loads at run time.
package nccl

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/comm"
	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/dynlib"
)

// The functions of nccl.h that are used.
var (
	ncclGetVersion, ncclGetErrorString, ncclGetLastError, ncclGetUniqueID dynlib.Func
	ncclCommInitRank, ncclCommDestroy, ncclCommGetAsyncError              dynlib.Func
	ncclBroadcast, ncclAllReduce, ncclAllGather, ncclReduceScatter        dynlib.Func
)

var functions = map[string]*dynlib.Func{
	"ncclGetVersion":        &ncclGetVersion,
	"ncclGetErrorString":    &ncclGetErrorString,
	"ncclGetLastError":      &ncclGetLastError,
	"ncclGetUniqueId":       &ncclGetUniqueID,
	"ncclCommInitRank":      &ncclCommInitRank,
	"ncclCommDestroy":       &ncclCommDestroy,
	"ncclCommGetAsyncError": &ncclCommGetAsyncError,
	"ncclBroadcast":         &ncclBroadcast,
	"ncclAllReduce":         &ncclAllReduce,
	"ncclAllGather":         &ncclAllGather,
	"ncclReduceScatter":     &ncclReduceScatter,
}

// The values of ncclDataType_t and ncclRedOp_t.
var (
	types = map[dtype.DType]uintptr{
		dtype.Bool: 1, dtype.Uint8: 1, dtype.Int32: 2, dtype.Int64: 4,
		dtype.Float16: 6, dtype.Float32: 7, dtype.Float64: 8, dtype.BFloat16: 9,
	}
	ops = map[comm.Op]uintptr{comm.Sum: 0, comm.Max: 2, comm.Min: 3, comm.Mean: 4}
)

// Load opens the library, once, and returns its version, such as "2.29.7".
// A version that has all the functions above has bfloat16 and the mean too.
func Load() (string, error) { return load() }

var load = sync.OnceValues(func() (string, error) {
	lib, err := dynlib.Open(dynlib.Spec{
		Title: "NCCL",
		Files: []string{"libnccl.so.2"},
		Cure:  fmt.Sprintf("run pip install nvidia-nccl-cu%d", driver.Major()),
	})
	if err != nil {
		return "", err
	}
	if err := lib.Bind(functions); err != nil {
		return "", err
	}
	var code int32
	err = call(&ncclGetVersion, uintptr(unsafe.Pointer(&code)))
	return fmt.Sprintf("%d.%d.%d", code/10000, code/100%100, code%100), err
})

// ID is an ncclUniqueId. One rank makes it, and all that pass it to Join form a group.
type ID [128]byte

// NewID makes the ID of a group.
func NewID() (id ID, err error) {
	if _, err = Load(); err == nil {
		err = call(&ncclGetUniqueID, uintptr(unsafe.Pointer(&id)))
	}
	return id, err
}

// initRank calls ncclCommInitRank, which takes the ID by value.
func initRank(comm *uintptr, size int, id ID, rank int) error {
	if runtime.GOARCH == "arm64" { // a large struct is passed as the address of a copy
		return call(&ncclCommInitRank, uintptr(unsafe.Pointer(comm)), uintptr(size), uintptr(unsafe.Pointer(&id)), uintptr(rank))
	}
	// On amd64 it goes on the stack, and the other arguments close up in the six registers.
	var pin runtime.Pinner
	pin.Pin(comm)
	defer pin.Unpin()
	args := []uintptr{uintptr(unsafe.Pointer(comm)), uintptr(size), uintptr(rank), 0, 0, 0}
	for at := 0; at < len(id); at += 8 {
		args = append(args, uintptr(binary.LittleEndian.Uint64(id[at:])))
	}
	return call(&ncclCommInitRank, args...)
}

//go:uintptrescapes
func call(f *dynlib.Func, args ...uintptr) error { return check(f.Name, int32(f.Call(args...))) }

func check(what string, result int32) error {
	if result == 0 {
		return nil
	}
	meaning := dynlib.GoString(ncclGetErrorString.Call(uintptr(result)))
	if detail := dynlib.GoString(ncclGetLastError.Call(0)); detail != "" {
		meaning += ": " + detail
	}
	return fmt.Errorf("%s failed: %s", what, meaning)
}
