package cudnn

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/dynlib"
)

// libcudnn itself only forwards calls. It opens its parts by name, so it would take those of another copy that
// is on the loader's path, and it aborts the process if one is missing. A part can never be closed again.
// So a copy is judged by its files, and then its own parts are opened for it.

const graphPart = "libcudnn_graph.so.9"

// parts are those that the graph library opens in its turn.
var parts = []string{"libcudnn_engines_*.so.9", "libcudnn_heuristic.so.9"}

func checkParts(lib *dynlib.Library) error {
	graph := filepath.Join(filepath.Dir(lib.Path), graphPart)
	if _, err := os.Stat(graph); err != nil {
		return fmt.Errorf("%s has no %s beside it", lib.Path, graphPart)
	}
	built, err := readBuild(graph)
	if err != nil {
		return fmt.Errorf("%s is damaged: %w", graph, err)
	}
	if err := built.check(lib.Path); err != nil {
		return err
	}
	return lib.LoadCompanion(graph)
}

// build tells copies apart: by the version, as cudnnGetVersion gives it, and by the major version of their CUDA. What is unknown is 0.
type build struct{ version, cuda int }

// readBuild returns what the graph library's file shows of its build.
func readBuild(path string) (b build, err error) {
	file, err := elf.Open(path)
	if err != nil {
		return b, err
	}
	defer func() { _ = file.Close() }()
	if constants := file.Section(".rodata"); constants != nil {
		text, err := constants.Data()
		if err != nil {
			return b, err
		}
		// The CUDA runtime is linked in, with the name of each function that it asks the driver for. This one came with CUDA 13.
		if bytes.Contains(text, []byte("cuCtxSynchronize_v2\x00")) {
			b.cuda = 13
		}
	}
	b.version, err = storedVersion(file)
	return b, err
}

func storedVersion(file *elf.File) (int, error) {
	symbols, err := file.DynamicSymbols()
	i := slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == "cudnn_graph_version" })
	if i < 0 || int(symbols[i].Section) >= len(file.Sections) {
		return 0, err
	}
	section := file.Sections[symbols[i].Section]
	var word [4]byte
	_, err = section.ReadAt(word[:], int64(symbols[i].Value-section.Addr))
	v := int(file.ByteOrder.Uint32(word[:])) // a byte for each part
	return v>>16*10000 + v>>8&0xff*100 + v&0xff, err
}

func (b build) check(path string) error {
	switch card := driver.PreTuring(); {
	case b.version != 0 && b.version < oldestVersion:
		return fmt.Errorf("%s is version %s, and %s is the oldest that will do", path, spellVersion(b.version), spellVersion(oldestVersion))
	case card != nil && b.version >= firstWithoutVolta:
		return fmt.Errorf("%s is version %s, which has no kernels for %s", path, spellVersion(b.version), card.Title())
	case b.cuda > driver.Major():
		return fmt.Errorf("%s is built for CUDA %d, which the driver cannot run", path, b.cuda)
	}
	return nil
}

func cure() string {
	if driver.PreTuring() != nil {
		return `run pip install "nvidia-cudnn-cu12==9.10.*"`
	}
	return fmt.Sprintf("run pip install --upgrade nvidia-cudnn-cu%d", driver.Major())
}

func spellVersion(v int) string { return fmt.Sprintf("%d.%d.%d", v/10000, v/100%100, v%100) }
