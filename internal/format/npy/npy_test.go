package npy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/testenv"
)

func fileOf(header string, data ...byte) []byte {
	file := binary.LittleEndian.AppendUint16([]byte(magic+"\x01\x00"), uint16(len(header)))
	return append(append(file, header...), data...)
}

func header(descr, shape string) string {
	return "{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}"
}

func parse(file []byte) (*Array, error) { return Parse(bytes.NewReader(file), int64(len(file))) }

func rowMajor(t *testing.T, a *Array) []byte {
	t.Helper()
	data := make([]byte, testenv.Must(a.Bytes()))
	testenv.Check(t, a.ReadRowMajor(data))
	return data
}

func rewritten(t *testing.T, a *Array) []byte {
	t.Helper()
	var data, file bytes.Buffer
	testenv.Must(a.WriteTo(&data))
	testenv.Check(t, Write(&file, a.Header, &data))
	return file.Bytes()
}

var oldFortranFile = fileOf(`{"shape":(2L,3L),"fortran_order":True,"descr":">i2"}`, 0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0xff, 0xfa)

func TestFortranBigEndianAndWidenedAtOnce(t *testing.T) {
	a := testenv.Must(parse(oldFortranFile))
	want := testenv.Must(binary.Append(nil, binary.LittleEndian, []int32{1, 2, 3, 4, 5, -6}))
	if got := rowMajor(t, a); a.DType != dtype.Int32 || !bytes.Equal(got, want) || !slices.Equal(a.Strides(), []int{1, 2}) {
		t.Errorf("got %+v with %v", a.Header, got)
	}
}

var hostile = []struct {
	want string
	file []byte
}{
	{"not a .npy", nil},
	{"unzip", []byte("PK\x03\x04....")},
	{"version is 4.0", []byte(magic + "\x04\x00")},
	{"over the limit", []byte(magic + "\x02\x00\xff\xff\xff\xff")},
	{"truncated", []byte(magic + "\x01\x00\xff\xff{")},
	{"truncated", fileOf(header("'<f4'", "(1000000000000,)"))},
	{"too many elements", fileOf(header("'<f4'", "(4294967296, 4294967296)"))},
	{"a size", fileOf(header("'<f4'", "(-1,)"))},
	{"a size", fileOf(header("'<f4'", "(99999999999999999999,)"))},
	{"a size", fileOf(header("'<f4'", strings.Repeat("(", 60000)))},
	{"at most 64", fileOf(header("'<f4'", "("+strings.Repeat("1,", 65)+")"))},
	{`"|O"`, fileOf(header("'|O'", "()"))},
	{`"<u8"`, fileOf(header("'<u8'", "()"))},
	{"named fields", fileOf(header("[('a', '<f4')]", "()"))},
	{"each key once", fileOf(header("'<f4'", "(), 'shape': ()"))},
	{"just descr", fileOf("{'descr': '<f4'}")},
	{"just descr", fileOf(header("'<f4'", "()") + "x")},
}

func TestHostileFilesAreRefused(t *testing.T) {
	for _, c := range hostile {
		if _, err := parse(c.file); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got error %v, want one with %q", err, c.want)
		}
	}
}

func TestShortDataAndBFloat16AreErrors(t *testing.T) {
	size := int64(len(oldFortranFile))
	shrunk := testenv.Must(Parse(bytes.NewReader(oldFortranFile[:size-1]), size))
	if _, err := shrunk.WriteTo(io.Discard); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("reading a shrunken file gave %v", err)
	}
	for _, d := range []dtype.DType{dtype.Float32, dtype.BFloat16} {
		if Write(io.Discard, Header{DType: d}, strings.NewReader("12")) == nil {
			t.Errorf("two bytes were written as %v", d)
		}
	}
}

// Each file comes with the bytes that it should give, in NAME.want.
const numpyWrites = `
import itertools, sys, numpy as np
wide = {"i1": "i4", "i2": "i4", "u2": "i4", "u4": "i8"}
codes = "f8 f4 f2 i8 i4 u1 b1".split() + list(wide)
shapes = [(), (5,), (0, 3), (2, 3, 4), (130, 1, 131)]
for i, (code, endian, order, shape) in enumerate(itertools.product(codes, "<>", "CF", shapes)):
    values = np.random.default_rng(i).integers(-100, 100, shape)
    a = np.asarray(values).astype(endian + code, order=order)
    with open(f"{sys.argv[1]}/{i}.npy", "wb") as f:
        np.lib.format.write_array(f, a, version=(1 + i % 3, 0))
    a.astype("<" + wide.get(code, code)).tofile(f"{sys.argv[1]}/{i}.npy.want")
`

const numpyReads = `
import sys, numpy as np
for path in sys.argv[1:]:
    a, b = np.load(path), np.load(path + ".ours")
    assert np.array_equal(a, b) and a.flags.f_contiguous == b.flags.f_contiguous, path
    assert a.dtype == b.dtype or a.itemsize < b.itemsize, path
`

func TestAgreesWithNumPy(t *testing.T) {
	dir := t.TempDir()
	testenv.RunPython(t, numpyWrites, dir)
	paths := testenv.Must(filepath.Glob(filepath.Join(dir, "*.npy")))
	if len(paths) != len(storedTypes)*2*2*5 {
		t.Fatalf("NumPy wrote %d files", len(paths))
	}
	for _, path := range paths {
		a := testenv.Must(parse(testenv.Must(os.ReadFile(path))))
		if !bytes.Equal(rowMajor(t, a), testenv.Must(os.ReadFile(path+".want"))) {
			t.Errorf("%s %+v was read wrongly", a.stored.code, a.Header)
		}
		testenv.Check(t, os.WriteFile(path+".ours", rewritten(t, a), 0o666))
	}
	testenv.RunPython(t, numpyReads, paths...)
}

// FuzzParse checks that whatever is accepted can be read, and is the same once written again.
func FuzzParse(f *testing.F) {
	f.Add(oldFortranFile)
	for _, c := range hostile {
		f.Add(c.file[:min(len(c.file), 256)])
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		a, err := parse(file)
		if err != nil {
			return
		}
		b := testenv.Must(parse(rewritten(t, a)))
		if a.DType != b.DType || !slices.Equal(a.Shape, b.Shape) || !bytes.Equal(rowMajor(t, a), rowMajor(t, b)) || b.offset%alignment != 0 {
			t.Errorf("%+v came back as %+v", a.Header, b.Header)
		}
	})
}
