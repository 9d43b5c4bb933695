package safetensors

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/testenv"
)

func fileOf(header string, dataBytes int) []byte {
	file := binary.LittleEndian.AppendUint64(nil, uint64(len(header)))
	return append(append(file, header...), make([]byte, dataBytes)...)
}

func entry(name, stored, shape string, begin, end int) string {
	return fmt.Sprintf(`%q:{"dtype":%q,"shape":%s,"data_offsets":[%d,%d]}`, name, stored, shape, begin, end)
}

func object(members ...string) string { return "{" + strings.Join(members, ",") + "}" }

func source(name string, d dtype.DType, shape []int, data []byte) Source {
	return Source{name, d, shape, func(w io.Writer) error { _, err := w.Write(data); return err }}
}

func save(t *testing.T, path string, sources ...Source) {
	t.Helper()
	var file bytes.Buffer
	testenv.Check(t, Write(&file, sources, map[string]string{"format": "pt"}))
	testenv.Check(t, os.WriteFile(path, file.Bytes(), 0o666))
}

var hostile = []struct {
	want string
	file []byte
}{
	{"too few", []byte{1, 2}},
	{"truncated", bytes.Repeat([]byte{0xff}, 16)},
	{"git lfs pull", []byte("version https://git-lfs")},
	{"unexpected EOF", fileOf("", 0)},
	{"not UTF-8", fileOf("{\"\xff\":1}", 0)},
	{"expected the end", fileOf("{}{}", 0)},
	{"truncated", fileOf(object(entry("a", "F32", "[2]", 0, 8)), 7)},
	{"belong to no tensor", fileOf(object(entry("a", "F32", "[2]", 0, 8)), 9)},
	{"overlap", fileOf(object(entry("a", "F32", "[2]", 0, 8), entry("b", "F32", "[2]", 4, 12)), 12)},
	{"hole", fileOf(object(entry("a", "F32", "[1]", 4, 8)), 8)},
	{"backwards", fileOf(object(entry("a", "F32", "[1]", 4, 0)), 4)},
	{"does not take", fileOf(object(entry("a", "F32", "[3]", 0, 8)), 8)},
	{"does not take", fileOf(object(entry("a", "I16", "[3]", 0, 8)), 8)},
	{"too many elements", fileOf(object(entry("a", "U8", "[4294967296,4294967296]", 0, 0)), 0)},
	{"too many elements", fileOf(object(entry("a", "U8", "[0,4294967296,4294967296]", 0, 0)), 0)},
	{"a size", fileOf(object(entry("a", "U8", "[-1]", 0, 0)), 0)},
	{"a size", fileOf(object(entry("a", "U8", "[1.5]", 0, 0)), 0)},
	{"a size", fileOf(object(entry("a", "U8", strings.Repeat("[", 1<<16), 0, 0)), 0)},
	{"at most 64", fileOf(object(entry("a", "U8", "["+strings.Repeat("1,", 1<<15)+"1]", 0, 1)), 1)},
	{"twice", fileOf(object(entry("a", "U8", "[1]", 0, 1), entry("a", "U8", "[1]", 1, 2)), 2)},
	{"needs a dtype", fileOf(`{"a":{"dtype":"U8","data_offsets":[0,1]}}`, 1)},
	{"a string", fileOf(`{"__metadata__":{"a":{"b":"c"}}}`, 0)},
}

func TestHostileFilesAreRefusedInLittleMemory(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, c := range hostile {
		_, err := Parse(bytes.NewReader(c.file), int64(len(c.file)))
		testenv.WantError(t, err, c.want)
	}
	_, err := Parse(bytes.NewReader(binary.LittleEndian.AppendUint64(nil, 1<<30)), 1<<40)
	testenv.WantError(t, err, "over the limit")
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > 1<<20 {
		t.Errorf("refusing them allocated %d bytes", used)
	}
}

func TestForeignTypeFailsOnlyWhenRead(t *testing.T) {
	data := fileOf(object(entry("q", "F8_E4M3", "[2]", 0, 2), entry("mask", "BOOL", "[2]", 2, 4)), 4)
	data[len(data)-1] = 7
	file := testenv.Must(Parse(bytes.NewReader(data), int64(len(data))))
	_, err := file.Entries[0].Open()
	testenv.WantError(t, err, "F8_E4M3")
	if got := testenv.Must(io.ReadAll(testenv.Must(file.Entries[1].Open()))); !bytes.Equal(got, []byte{0, 1}) {
		t.Errorf("mask is %v", got)
	}
}

func TestShrunkenFileIsAnError(t *testing.T) {
	data := fileOf(object(entry("a", "U8", "[4]", 0, 4)), 4)
	file := testenv.Must(Parse(bytes.NewReader(data[:len(data)-1]), int64(len(data))))
	if _, err := io.ReadAll(testenv.Must(file.Entries[0].Open())); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}

func TestWriteRefusesBadSources(t *testing.T) {
	a := source("a", dtype.Uint8, nil, []byte{1})
	for want, sources := range map[string][]Source{
		"twice":         {a, a},
		"named":         {source(metadataKey, dtype.Uint8, nil, []byte{1})},
		"gave 1 bytes":  {source("a", dtype.Int32, nil, []byte{1})},
		"no valid type": {source("a", 0, nil, nil)},
		"negative":      {source("a", dtype.Uint8, []int{-1}, nil)},
	} {
		testenv.WantError(t, Write(io.Discard, sources, nil), want)
	}
}

func TestShards(t *testing.T) {
	dir := t.TempDir()
	save(t, filepath.Join(dir, "1.safetensors"), source("a", dtype.Uint8, nil, []byte{1}))
	save(t, filepath.Join(dir, "2.safetensors"), source("b", dtype.Uint8, nil, []byte{2}))
	open := func(weights string) (*File, error) {
		index := `{"metadata":{"total_size":2},"weight_map":{` + weights + `}}`
		testenv.Check(t, os.WriteFile(filepath.Join(dir, IndexName), []byte(index), 0o666))
		return OpenDir(dir)
	}
	file := testenv.Must(open(`"a":"1.safetensors","b":"2.safetensors"`))
	b, _ := file.Lookup("b")
	if got := testenv.Must(io.ReadAll(testenv.Must(b.Open()))); !bytes.Equal(got, []byte{2}) {
		t.Errorf("b is %v", got)
	}
	testenv.Check(t, file.Close())
	for weights, want := range map[string]string{
		`"a":"../1.safetensors"`:                  "own folder",
		`"a":"/1.safetensors"`:                    "own folder",
		`"a":"..\\1.safetensors"`:                 "own folder",
		`"a":"2.safetensors","b":"1.safetensors"`: "the index puts in",
		`"a":"1.safetensors","c":"1.safetensors"`: "lacks tensor",
		`"a":"3.safetensors"`:                     "3.safetensors",
		``:                                        "must name",
	} {
		_, err := open(weights)
		testenv.WantError(t, err, want)
	}
}

const pythonCheck = `
import sys, torch
from safetensors.torch import load_file, save_file
got = load_file(sys.argv[1])
assert got["empty"].shape == (0, 3) and got["scalar é"].shape == ()
for name in "float64 float32 bfloat16 float16 int64 int32 uint8 bool".split():
    t = got[name]
    assert t.dtype == getattr(torch, name) and t.shape == (1, 3), name
    assert t.view(torch.uint8).flatten().tolist() == [i % 2 for i in range(t.nbytes)], name
save_file({k: t.clone() for k, t in got.items()}, sys.argv[2], {"from": "python"})
`

func TestPythonReadsOursAndWeReadItsFiles(t *testing.T) {
	dir := t.TempDir()
	ours, theirs := filepath.Join(dir, "ours"), filepath.Join(dir, "theirs")
	sources := []Source{source("empty", dtype.Float32, []int{0, 3}, nil), source("scalar é", dtype.Uint8, nil, []byte{9})}
	for d := dtype.Bool; d.Valid(); d-- {
		sources = append(sources, source(d.String(), d, []int{1, 3}, bytes.Repeat([]byte{0, 1}, 12)[:3*d.Size()]))
	}
	save(t, ours, sources...)
	testenv.RunPython(t, pythonCheck, ours, theirs)
	file := testenv.Must(Open(theirs))
	for _, s := range sources {
		var want bytes.Buffer
		testenv.Check(t, s.Data(&want))
		e, _ := file.Lookup(s.Name)
		got := testenv.Must(io.ReadAll(testenv.Must(e.Open())))
		if e.DType != s.DType || !slices.Equal(e.Shape, s.Shape) || !bytes.Equal(got, want.Bytes()) {
			t.Errorf("%s came back as %v%v %v", s.Name, e.DType, e.Shape, got)
		}
	}
	if file.Metadata["from"] != "python" {
		t.Errorf("metadata is %v", file.Metadata)
	}
	testenv.Check(t, file.Close())
}

// FuzzParse checks that whatever is accepted can be read whole and written again.
func FuzzParse(f *testing.F) {
	f.Add(fileOf(object(`"__metadata__":{"a":"b"}`, entry("a", "F32", "[1,2]", 0, 8), entry("b", "BOOL", "[]", 8, 9)), 9))
	for _, c := range hostile {
		f.Add(c.file[:min(len(c.file), 256)])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Parse(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			return
		}
		var sources []Source
		for _, e := range file.Entries {
			if r, err := e.Open(); err == nil {
				sources = append(sources, source(e.Name, e.DType, e.Shape, testenv.Must(io.ReadAll(r))))
			}
		}
		var again bytes.Buffer
		testenv.Check(t, Write(&again, sources, file.Metadata))
		for _, e := range testenv.Must(Parse(bytes.NewReader(again.Bytes()), int64(again.Len()))).Entries {
			if e.Offset%int64(e.DType.Size()) != 0 {
				t.Errorf("%q is not aligned", e.Name)
			}
		}
	})
}

func FuzzIndex(f *testing.F) {
	f.Add([]byte(`{"metadata":{},"weight_map":{"a":"1.safetensors"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		index, _ := parseIndex(data)
		for _, shard := range index {
			if filepath.Dir(filepath.Join("model", shard)) != "model" {
				t.Errorf("%q leaves the folder", shard)
			}
		}
	})
}
