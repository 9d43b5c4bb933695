package files

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
)

const bucket Cache = "test"

func TestValuesComeBackUnderTheirOwnKeyAndBucket(t *testing.T) {
	t.Setenv(CacheVariable, t.TempDir())
	values := map[string]string{"": "nameless", "../up": "a path", "empty": ""}
	for key, value := range values {
		bucket.Put(key, []byte(value))
	}
	for key, want := range values {
		if got, ok := bucket.Get(key); !ok || string(got) != want {
			t.Errorf("%q gave %q, %v", key, got, ok)
		}
		if _, ok := Cache("other").Get(key); ok {
			t.Errorf("%q is in another bucket", key)
		}
	}
}

func TestAnyDamageIsAMiss(t *testing.T) {
	t.Setenv(CacheVariable, t.TempDir())
	bucket.Put("key", []byte("value"))
	bucket.Put("other", []byte("value"))
	entry, _ := os.ReadFile(bucket.path("key"))
	misplaced, _ := os.ReadFile(bucket.path("other"))
	damaged := [][]byte{misplaced, append(slices.Clone(entry), 0)}
	for i := range entry {
		flipped := slices.Clone(entry)
		flipped[i] ^= 1
		damaged = append(damaged, flipped, entry[:i])
	}
	for _, content := range damaged {
		if err := os.WriteFile(bucket.path("key"), content, 0o600); err != nil {
			t.Fatal(err)
		}
		if got, ok := bucket.Get("key"); ok {
			t.Fatalf("%q was read as %q", content, got)
		}
	}
	bucket.Put("key", []byte("mended"))
	if got, _ := bucket.Get("key"); string(got) != "mended" {
		t.Errorf("got %q after a new Put", got)
	}
}

func TestAnUnwritableCacheKeepsNothing(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv(CacheVariable, file)
	bucket.Put("key", []byte("value"))
	if got, ok := bucket.Get("key"); ok {
		t.Errorf("got %q from a folder that is a file", got)
	}
}

func TestRacingWritersLeaveOneWholeEntry(t *testing.T) {
	t.Setenv(CacheVariable, t.TempDir())
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() { bucket.Put("key", bytes.Repeat([]byte{byte(i)}, 1<<16)) })
	}
	group.Wait()
	files, _ := os.ReadDir(filepath.Dir(bucket.path("key")))
	if got, ok := bucket.Get("key"); !ok || bytes.Count(got, got[:1]) != 1<<16 || len(files) != 1 {
		t.Errorf("found=%v with %d bytes, in a folder of %d files", ok, len(got), len(files))
	}
}
