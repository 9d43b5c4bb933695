// Package files reads, writes, locks and caches files, so that no reader sees half of one.
package files

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
)

// CacheVariable names the environment variable that moves the cache.
const CacheVariable = "SLATE_CACHE"

// An entry is the magic line, a SHA-256 sum of the key's hash and the value, and the value.
const magic = "slate cache 1\n"

// CacheDir returns the folder under which Slate keeps all that it can make again. It fails if the user has none.
func CacheDir() (string, error) {
	if dir := os.Getenv(CacheVariable); dir != "" {
		return dir, nil
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "slate"), nil
}

// Cache keeps values that are slow to make, such as compiled kernels, between runs. It is the name of
// their folder. A key may be any text, and must hold everything that the value depends on.
//
// A cache never fails: an entry that is damaged, of another format or unreadable is a miss,
// and one that cannot be written is dropped. Any number of processes may share it.
type Cache string

// Get returns the value that was put under key.
func (c Cache) Get(key string) (value []byte, ok bool) {
	path := c.path(key)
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
func (c Cache) Put(key string, value []byte) {
	path := c.path(key)
	if path == "" || os.MkdirAll(filepath.Dir(path), 0o700) != nil {
		return
	}
	// The entry is not synced: its sum exposes one that a crash has cut short.
	_ = replace(path, 0o600, func(f *os.File) error {
		_, err := f.Write(append(header(path, value), value...))
		return err
	})
}

func (c Cache) path(key string) string {
	dir, err := CacheDir()
	if err != nil {
		return ""
	}
	sum := sha256.Sum256([]byte(key))
	return filepath.Join(dir, string(c), hex.EncodeToString(sum[:]))
}

func header(path string, value []byte) []byte {
	sum := sha256.New()
	sum.Write([]byte(filepath.Base(path)))
	sum.Write(value)
	return sum.Sum([]byte(magic))
}
