package npy_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/npy"
	"github.com/slate/slate/tensor"
)

var layouts = map[string][]npy.Option{
	"C_little": nil, "C_big": {npy.BigEndian()}, "F_little": {npy.FortranOrder()}, "F_big": {npy.FortranOrder(), npy.BigEndian()},
}

func TestRoundTrip(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		path, g := filepath.Join(t.TempDir(), "x.npy"), tensor.NewGenerator(1)
		for d := dtype.Float64; d.Valid(); d++ {
			if d == dtype.BFloat16 {
				continue
			}
			cube := tensor.RandInt(s, g, dtype.Int64, 0, 5, 2, 3, 4).To(d)
			for _, x := range []*tensor.Tensor{cube, cube.Transpose(0, 1), cube.Narrow(1, 0, 0), cube.Max()} {
				for name, opts := range layouts {
					tensortest.Must(t, npy.WriteFile(path, x, opts...))
					got, err := npy.ReadFile(s, path)
					tensortest.Must(t, err)
					if tensortest.Same(t, name, got, x, 0); got.DType() != d || !got.IsContiguous() {
						t.Errorf("%s: got %s with strides %v, want contiguous %s", name, got.DType(), got.Strides(), d)
					}
				}
			}
		}
	})
}

func TestAgainstNumPy(t *testing.T) {
	dir := t.TempDir()
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		x := tensor.Arange(s, dtype.Float32, -12, 12, 1).View(2, 3, 4)
		for name, opts := range layouts {
			tensortest.Must(t, npy.WriteFile(filepath.Join(dir, name+".npy"), x, opts...))
		}
		testenv.RunPython(t, `
import glob, os, sys
import numpy as np
for path in glob.glob(os.path.join(sys.argv[1], "*.npy")):
    x, name = np.load(path), os.path.basename(path)
    assert (x == np.arange(-12, 12).reshape(2, 3, 4)).all(), name
    assert np.isfortran(x) == ("F" in name) and x.dtype.isnative == ("little" in name), name
    np.save(path, (x * 2).astype(x.dtype.str[0] + "i2", order=name[0]))
`, dir)
		for name := range layouts {
			got, err := npy.ReadFile(s, filepath.Join(dir, name+".npy"))
			tensortest.Must(t, err)
			tensortest.Same(t, name, got, x.MulScalar(2), 0)
		}
	})
}

func TestStreams(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		const size = 24 << 20
		path := filepath.Join(t.TempDir(), "x.npy")
		x := tensor.Arange(s, dtype.Float64, 0, size/8, 1).View(3, -1)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		tensortest.Must(t, npy.WriteFile(path, x, layouts["F_big"]...))
		got, err := npy.ReadFile(s, path)
		tensortest.Must(t, err)
		runtime.ReadMemStats(&after)
		if heap, extra := after.TotalAlloc-before.TotalAlloc, s.Stats().PeakBytes-2*size; heap > size/2 || extra > size/2 {
			t.Errorf("%d bytes took %d of the heap and %d more of the device", size, heap, extra)
		}
		if !tensor.Item[bool](got.Eq(x).All()) {
			t.Error("the values changed")
		}
	})
}

var errFull = errors.New("the disk is full")

type fullDisk struct{ room int }

func (d *fullDisk) Write(p []byte) (int, error) {
	if d.room -= len(p); d.room < 0 {
		return 0, errFull
	}
	return len(p), nil
}

func TestFailures(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		x, path := tensor.Ones(s, dtype.Float32, 100), filepath.Join(t.TempDir(), "x.npy")
		tensortest.Must(t, npy.WriteFile(path, x))
		good, err := os.ReadFile(path)
		tensortest.Must(t, err)
		read := func(data []byte, size int) error {
			_, err := npy.Read(s, bytes.NewReader(data), int64(size))
			return err
		}
		gone := x.Clone()
		gone.Release()
		deep := bytes.Replace(good, []byte("(100,), }            "), []byte("(1,1,1,1,1,1,1,1,1),}"), 1)
		_, folder := npy.ReadFile(s, filepath.Dir(path))
		inUse := s.Stats().InUseBytes
		for i, c := range []struct {
			err  error
			want string
		}{
			{folder, "not a regular file"},
			{read(good[:200], 200), "truncated"},
			{read(good[:200], len(good)), "truncated"},
			{read(deep, len(deep)), "dimensions"},
			{npy.Write(&fullDisk{0}, x), errFull.Error()},
			{npy.Write(&fullDisk{200}, x), errFull.Error()},
			{npy.WriteFile(path, nil), "nil"},
			{npy.WriteFile(path, gone), "released"},
			{s.Do(func() error { return npy.WriteFile(path, x.To(dtype.BFloat16)) }), "convert it to float32"},
		} {
			if !strings.Contains(fmt.Sprint(c.err), c.want) || c.err == nil {
				t.Errorf("case %d gave error %v, want one with %q", i, c.err, c.want)
			}
		}
		if now, _ := os.ReadFile(path); !bytes.Equal(now, good) || s.Stats().InUseBytes != inUse {
			t.Error("a failure changed the file, or kept memory")
		}
	})
}
