package data

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slate/slate/internal/lm/hub"
	"github.com/slate/slate/internal/units"
)

// Source is where training data comes from.
type Source struct {
	name string
	list func(context.Context, choice) (*listing, error)
}

// Path is a file, a pipe or a folder.
func Path(path string) Source {
	return Source{path, func(_ context.Context, want choice) (*listing, error) { return listPath(path, want) }}
}

// Named is what a user names: a path, or else a dataset on the hub. A dataset's name or folder may be followed by
// a subset, a split or both, each after a colon.
func Named(name string, client *hub.Client) Source {
	return Source{name, func(ctx context.Context, want choice) (*listing, error) {
		base := name
		for len(want.selectors) < 2 && !exists(base) {
			colon := strings.LastIndexByte(base, ':')
			if colon < 1 || strings.ContainsAny(base[colon:], `/\`) {
				break
			}
			base, want.selectors = base[:colon], slices.Insert(want.selectors, 0, base[colon+1:])
		}
		if info, err := os.Stat(base); err == nil && info.IsDir() {
			return listPath(base, want)
		}
		if !exists(base) && isHubName(base) {
			return listHub(ctx, client, base, want)
		}
		return listPath(name, want)
	}}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Memory is the content of a file. The name's extension gives its format.
func Memory(name string, content []byte) Source {
	f := file{name: name, open: func() (io.ReadCloser, error) { return memoryFile{bytes.NewReader(content)}, nil }}
	return Source{name, func(context.Context, choice) (*listing, error) { return &listing{files: []file{f}}, nil }}
}

type memoryFile struct{ *bytes.Reader }

func (memoryFile) Close() error { return nil }

// FS is a folder. The name stands for it in messages.
func FS(name string, fsys fs.FS) Source {
	return Source{name, func(_ context.Context, want choice) (*listing, error) { return listFolder(name, fsys, want) }}
}

// Join is the files of several sources, one after another.
func Join(sources ...Source) Source {
	var names []string
	for _, source := range sources {
		names = append(names, source.name)
	}
	return Source{strings.Join(names, " + "), func(ctx context.Context, want choice) (*listing, error) {
		all := &listing{}
		for _, source := range sources {
			l, err := source.list(ctx, want)
			if err != nil {
				all.close()
				return nil, err
			}
			all.files, all.evaluation = append(all.files, l.files...), append(all.evaluation, l.evaluation...)
			all.notices, all.spools = append(all.notices, l.notices...), append(all.spools, l.spools...)
			all.revised = all.revised || l.revised
		}
		return all, nil
	}}
}

// ForEvaluation is the same source, but of a dataset it is the split that is meant for evaluation, if there is one.
func (s Source) ForEvaluation() Source {
	return Source{s.name, func(ctx context.Context, want choice) (*listing, error) {
		want.evaluation = true
		return s.list(ctx, want)
	}}
}

// file can be read any number of times.
type file struct {
	name string
	path string // within its folder, with slashes
	open func() (io.ReadCloser, error)

	declared string // the split that a dataset's card puts it in

	// Once hashFiles has read it:
	hash [32]byte
	size int64
}

type listing struct {
	files      []file
	evaluation []file // a dataset's split for that
	revised    bool   // the first release trained on other files
	notices    []string
	spools     []*os.File // hold what pipes gave
}

func (l *listing) close() {
	for _, spool := range l.spools {
		discard(spool)
	}
}

// discard closes and removes a temporary file, if there is one.
func discard(f *os.File) {
	if f != nil {
		_ = f.Close()
		_ = os.Remove(f.Name())
	}
}

func listPath(path string, want choice) (*listing, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s does not exist: give a text, JSON Lines, CSV or Parquet file, a folder, or a dataset on the hub as owner/name", path)
	case err != nil:
		return nil, unreadable(path, err)
	case info.IsDir():
		return listFolder(path, os.DirFS(path), want)
	case info.Mode().IsRegular():
		return &listing{files: []file{diskFile(path, path)}}, nil
	case info.Mode()&fs.ModeNamedPipe != 0:
		return spoolPipe(path)
	}
	return nil, fmt.Errorf("%s is a device or a socket: give a file, a pipe or a folder", path)
}

func diskFile(name, path string) file {
	return file{name: name, open: func() (io.ReadCloser, error) { return os.Open(path) }}
}

func unreadable(name string, err error) error {
	if _, ok := errors.AsType[downloadError](err); ok {
		return fmt.Errorf("cannot download %s: %w: run again to resume", name, err)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot read %s: %w: check the path and its permissions", name, err)
}

// spoolPipe copies a pipe to a file, since the data is read twice: to look it up in the cache, and to tokenize it.
func spoolPipe(path string) (*listing, error) {
	pipe, err := os.Open(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer func() { _ = pipe.Close() }()
	spool, err := os.CreateTemp("", "slate-pipe-*")
	if err == nil {
		_, err = io.Copy(spool, pipe)
	}
	if err != nil {
		discard(spool)
		return nil, fmt.Errorf("cannot copy the pipe %s: %w: save it as a file", path, err)
	}
	return &listing{files: []file{diskFile(path, spool.Name())}, spools: []*os.File{spool}}, nil
}

// listFolder lists the files below a folder in the order of their names, leaving out hidden ones.
func listFolder(name string, fsys fs.FS, want choice) (*listing, error) {
	var l listing
	var skipped []file
	err := fs.WalkDir(fsys, ".", func(path string, entry fs.DirEntry, err error) error {
		f := file{
			name: filepath.Join(name, filepath.FromSlash(path)),
			path: path,
			open: func() (io.ReadCloser, error) { return fsys.Open(path) },
		}
		if err != nil {
			return unreadable(f.name, err)
		}
		hidden := path != "." && strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if hidden || entry.IsDir() {
			return nil
		}
		info, err := fs.Stat(fsys, path) // follows a link, as the hub's cache needs
		if err != nil {
			return unreadable(f.name, err)
		}
		if info.Mode().IsRegular() && !f.isBinary() {
			l.files = append(l.files, f)
		} else {
			skipped = append(skipped, f)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(skipped) > 0 {
		l.notices = []string{fmt.Sprintf("left out %s not text, the first being %s", units.Plural(len(skipped), "file that is", "files that are"), skipped[0].name)}
	}
	if err := l.sortDataset(name, skipped, want); err != nil {
		return nil, err
	}
	l.revised = l.revised || slices.ContainsFunc(l.files, func(f file) bool { return extension(f.path) == ".parquet" })
	if len(l.files) == 0 {
		return nil, fmt.Errorf("%s holds no text files: put text, JSON Lines, CSV or Parquet files in it", name)
	}
	return &l, nil
}

// isBinary looks at the start of the file. One that cannot be read, or is not the Parquet that it claims to be, is reported when its turn comes.
func (f file) isBinary() bool {
	if extension(f.path) == ".parquet" {
		return false
	}
	raw, err := f.open()
	if err != nil {
		return false
	}
	defer func() { _ = raw.Close() }()
	if isParquet(raw) {
		return false
	}
	text, err := decodeFile(raw)
	if err != nil {
		_, foreign := errors.AsType[foreignError](err)
		return foreign
	}
	head, _ := text.Peek(sniffBytes)
	return bytes.IndexByte(head, 0) >= 0
}
