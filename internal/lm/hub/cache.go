package hub

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/slate/slate/internal/files"
)

// The cache's layout is huggingface_hub's:
//
//	models--owner--name/refs/REVISION            holds a commit
//	models--owner--name/snapshots/COMMIT/FILE    links to a blob
//	models--owner--name/blobs/ETAG
//	models--owner--name/.no_exist/COMMIT/FILE    says that the commit lacks the file
//	.locks/models--owner--name/ETAG.lock
//
// A commit or an etag becomes part of a path only after it has matched its pattern.
var (
	commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)
	etagPattern   = regexp.MustCompile(`^[0-9A-Za-z][\w-]{7,127}$`)
)

func (r *repository) folderName() string {
	kind := "models--"
	if r.dataset {
		kind = "datasets--"
	}
	return kind + strings.ReplaceAll(r.name, "/", "--")
}

func (r *repository) path(elements ...string) string {
	return filepath.Join(append([]string{r.CacheDir, r.folderName()}, elements...)...)
}

func (r *repository) snapshotPath(commit, name string) string {
	return r.path("snapshots", commit, name)
}

func (r *repository) absencePath(name string) string { return r.path(".no_exist", r.commit, name) }

// cachedCommit returns what the revision stood for when it was last fetched, if anything.
func (r *repository) cachedCommit() string {
	if commitPattern.MatchString(r.revision) {
		return r.revision
	}
	text, _ := files.Read(r.path("refs", r.revision), 1024)
	return commitPattern.FindString(strings.TrimSpace(string(text)))
}

func (r *repository) cachedSnapshot() (dir string, whole bool) {
	commit := r.cachedCommit()
	dir = r.snapshotPath(commit, "")
	return dir, commit != "" && checkFolder(dir) == nil
}

func (r *repository) writeReference() error {
	if r.cachedCommit() == r.commit {
		return nil
	}
	return writeWhole(r.path("refs", r.revision), r.commit)
}

// writeWhole writes a small file so that no reader sees a part of it.
func writeWhole(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return files.Write(path, func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
}

// store links a file into the snapshot, downloading its blob unless some process already has.
func (r *repository) store(ctx context.Context, file remoteFile) error {
	blob, pointer := r.path("blobs", file.etag), r.snapshotPath(r.commit, file.name)
	lock := filepath.Join(r.CacheDir, ".locks", r.folderName(), file.etag+".lock")
	for _, path := range []string{blob, pointer, lock} {
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
	}
	unlock, err := files.Lock(ctx, lock)
	if err != nil {
		return err
	}
	defer unlock()
	if info, err := os.Stat(blob); !isFile(pointer) && (err != nil || !file.mayHave(info.Size())) {
		if err := r.download(ctx, file, blob); err != nil {
			return err
		}
	}
	if isFile(pointer) {
		return nil
	}
	_ = os.Remove(pointer) // a link whose blob is gone
	if err := os.Symlink(filepath.Join(strings.Repeat("../", 2+strings.Count(file.name, "/")), "blobs", file.etag), pointer); err != nil && !isFile(pointer) {
		// Without links, as on Windows by default, the snapshot holds the file itself.
		return os.Rename(blob, pointer)
	}
	return nil
}
