package data

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Source is where training data comes from.
type Source struct {
	name string
	list func() (*listing, error)
}

// Path is a file, a pipe or a folder.
func Path(path string) Source {
	return Source{path, func() (*listing, error) { return listPath(path) }}
}

// Memory is the content of a file. The name's extension gives its format.
func Memory(name string, content []byte) Source {
	f := file{name: name, open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }}
	return Source{name, func() (*listing, error) { return &listing{files: []file{f}}, nil }}
}

// FS is a folder. The name stands for it in messages.
func FS(name string, fsys fs.FS) Source {
	return Source{name, func() (*listing, error) { return listFolder(name, fsys) }}
}

// file can be read any number of times.
type file struct {
	name string
	path string // within its folder, with slashes
	open func() (io.ReadCloser, error)
	hash [32]byte // of its bytes, once hashFiles has read them
}

type listing struct {
	files      []file
	evaluation []file // a dataset's split for that
	revised    bool   // the first release trained on more files
	notices    []string
	spool      *os.File // holds what a pipe gave
}

func (l *listing) close() { discard(l.spool) }

// discard closes and removes a temporary file, if there is one.
func discard(f *os.File) {
	if f != nil {
		_ = f.Close()
		_ = os.Remove(f.Name())
	}
}

func listPath(path string) (*listing, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s does not exist: give the path of a text, JSON Lines or CSV file, or of a folder", path)
	case err != nil:
		return nil, unreadable(path, err)
	case info.IsDir():
		return listFolder(path, os.DirFS(path))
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
	return &listing{files: []file{diskFile(path, spool.Name())}, spool: spool}, nil
}

// listFolder lists the files below a folder in the order of their names, leaving out hidden ones.
func listFolder(name string, fsys fs.FS) (*listing, error) {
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
		l.notices = []string{fmt.Sprintf("left out %s not text, the first being %s", plural(len(skipped), "file that is", "files that are"), skipped[0].name)}
	}
	if l.sortDataset(skipped); len(l.files) == 0 {
		return nil, fmt.Errorf("%s holds no text files: put text, JSON Lines or CSV files in it", name)
	}
	return &l, nil
}

// isBinary looks at the start of the file. One that cannot be read is reported when its turn comes.
func (f file) isBinary() bool {
	raw, err := f.open()
	if err != nil {
		return false
	}
	defer func() { _ = raw.Close() }()
	text, err := decodeFile(raw)
	if err != nil {
		_, foreign := errors.AsType[foreignError](err)
		return foreign
	}
	head, _ := text.Peek(sniffBytes)
	return bytes.IndexByte(head, 0) >= 0
}

func plural[N int | int64](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
