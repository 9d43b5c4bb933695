package safetensors

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slate/slate/internal/files"
)

// The names under which transformers saves a model's weights.
const (
	WeightsName = "model.safetensors"
	IndexName   = "model.safetensors.index.json"
)

const maxShards = 4096

// An Index maps the name of each tensor of a sharded model to the file that holds it.
type Index map[string]string

// ReadIndex reads an index, and checks that each shard is a file of the index's own folder.
func ReadIndex(path string) (Index, error) {
	data, err := files.Read(path, MaxHeader)
	if err != nil {
		return nil, err
	}
	index, err := parseIndex(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return index, nil
}

func parseIndex(data []byte) (Index, error) {
	index := Index{}
	s := newScanner(data)
	err := s.object(func(key string) error {
		if key == "weight_map" {
			return s.strings(index)
		}
		return s.decoder.Decode(new(json.RawMessage))
	})
	if err == nil {
		err = s.end()
	}
	if err != nil {
		return nil, err
	}
	shards := index.Shards()
	if len(shards) == 0 || len(shards) > maxShards {
		return nil, fmt.Errorf("weight_map must name 1 to %d shards, not %d", maxShards, len(shards))
	}
	for _, shard := range shards {
		if !filepath.IsLocal(shard) || strings.ContainsAny(shard, "/\\:\x00\r\n") || !strings.HasSuffix(shard, ".safetensors") {
			return nil, fmt.Errorf("shard %.200q is not a .safetensors file in the model's own folder", shard)
		}
	}
	return index, nil
}

// Shards returns the names of the files, sorted.
func (x Index) Shards() []string {
	return slices.Compact(slices.Sorted(maps.Values(x)))
}

// OpenDir opens the weights in a model's folder: [WeightsName], or else the shards that
// [IndexName] lists.
func OpenDir(dir string) (*File, error) {
	single := filepath.Join(dir, WeightsName)
	if _, err := os.Stat(single); !errors.Is(err, fs.ErrNotExist) {
		return Open(single)
	}
	index, err := ReadIndex(filepath.Join(dir, IndexName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has neither %s nor %s", dir, WeightsName, IndexName)
	}
	if err != nil {
		return nil, err
	}
	all := newFile()
	if err := all.addShards(dir, index); err != nil {
		return nil, errors.Join(err, all.Close())
	}
	return all, nil
}

func (f *File) addShards(dir string, index Index) error {
	for _, name := range index.Shards() {
		path := filepath.Join(dir, name)
		shard, err := Open(path)
		if err != nil {
			return err
		}
		f.opened = append(f.opened, shard.opened...)
		maps.Copy(f.Metadata, shard.Metadata)
		for _, e := range shard.Entries {
			if listed, ok := index[e.Name]; ok && listed != name {
				return fmt.Errorf("%s holds tensor %.200q, which the index puts in %s", path, e.Name, listed)
			}
			if err := f.add(e); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(index)) {
		if _, ok := f.byName[name]; !ok {
			return fmt.Errorf("%s lacks tensor %.200q, which the index puts there", filepath.Join(dir, index[name]), name)
		}
	}
	return nil
}
