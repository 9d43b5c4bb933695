// Package diskcache keeps values that are slow to make, such as compiled kernels, between runs.
//
// The cache never fails: an entry that is damaged, of another format or unreadable is a miss,
// and one that cannot be written is dropped. Any number of processes may share it.
package diskcache

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
)

// DirVariable names the environment variable that moves the cache.
const DirVariable = "SLATE_CACHE"

// An entry is the magic line, a SHA-256 sum of the key's hash and the value, and the value.
const magic = "slate cache 1\n"

// Dir returns the cache's folder, or "" if the user has none.
func Dir() string {
	if dir := os.Getenv(DirVariable); dir != "" {
		return dir
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "slate")
}

// Bucket is a kind of entry, and the name of its folder. A key may be any text,
// and must hold everything that the value depends on.
type Bucket string

// Get returns the value that was put under key.
func (b Bucket) Get(key string) (value []byte, ok bool) {
	path := b.path(key)
	entry, err := os.ReadFile(path)
	if err != nil || len(entry) < len(magic)+sha256.Size {
		return nil, false
	}
	value = entry[len(magic)+sha256.Size:]
	if !bytes.HasPrefix(entry, header(path, value)) {
		return nil, false
	}
	return value, true
}

// Put stores value under key. A reader sees the old entry or the new one, never a part.
func (b Bucket) Put(key string, value []byte) {
	path := b.path(key)
	if path == "" || os.MkdirAll(filepath.Dir(path), 0o700) != nil {
		return
	}
	file, err := os.CreateTemp(filepath.Dir(path), "partial-*")
	if err != nil {
		return
	}
	_, err = file.Write(append(header(path, value), value...))
	if errors.Join(err, file.Close()) != nil || os.Rename(file.Name(), path) != nil {
		_ = os.Remove(file.Name())
	}
}

func (b Bucket) path(key string) string {
	dir := Dir()
	if dir == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(key))
	return filepath.Join(dir, string(b), hex.EncodeToString(sum[:]))
}

func header(path string, value []byte) []byte {
	sum := sha256.New()
	sum.Write([]byte(filepath.Base(path)))
	sum.Write(value)
	return sum.Sum([]byte(magic))
}
