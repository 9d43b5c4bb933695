package savedir

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/slate/slate/internal/files"
)

const (
	markerVersion  = 1
	maxMarkerBytes = 16 << 20
)

type marker struct {
	Version int      `json:"version"`
	Files   []string `json:"files"`
}

// validName admits a file of the folder, or of a folder within it, with a slash between the two names.
func validName(name string) bool {
	parts := strings.Split(name, "/")
	return len(parts) <= 2 && !slices.ContainsFunc(parts, func(part string) bool {
		return !filepath.IsLocal(part) || part != filepath.Base(part) || part == "." || strings.HasPrefix(part, ownPrefix) || !utf8.ValidString(part)
	})
}

// A namedEntry is an entry of a folder, with its path from the top of a save.
type namedEntry struct {
	name    string
	regular bool
}

// entries lists dir, with the content of each folder that opens in place of that folder.
func entries(dir string, opens func(name string) bool) (list []namedEntry, err error) {
	top, err := os.ReadDir(dir)
	for _, entry := range top {
		if !entry.IsDir() || !opens(entry.Name()) {
			list = append(list, namedEntry{entry.Name(), entry.Type().IsRegular()})
			continue
		}
		inner, err := os.ReadDir(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		if len(inner) == 0 {
			list = append(list, namedEntry{name: entry.Name()})
		}
		for _, file := range inner {
			list = append(list, namedEntry{entry.Name() + "/" + file.Name(), file.Type().IsRegular()})
		}
	}
	return list, err
}

// syncSubfolders makes the names durable that lie in folders within dir.
func syncSubfolders(dir string, names []string) (err error) {
	for _, name := range names {
		if sub, _, nested := strings.Cut(name, "/"); nested {
			err = cmp.Or(err, syncFolder(filepath.Join(dir, sub)))
		}
	}
	return err
}

// readMarker returns the names of the files saved in dir.
func readMarker(dir string) ([]string, error) {
	path := filepath.Join(dir, markerName)
	data, err := files.Read(path, maxMarkerBytes)
	if err != nil {
		return nil, err
	}
	var m marker
	err = json.Unmarshal(data, &m)
	if m.Version > markerVersion {
		return nil, fmt.Errorf("%s has version %d, from a newer Slate: upgrade, or choose another folder", path, m.Version)
	}
	if err != nil || m.Version != markerVersion || slices.ContainsFunc(m.Files, func(name string) bool { return !validName(name) }) {
		return nil, fmt.Errorf("%s is damaged: choose another folder", path)
	}
	return m.Files, nil
}

// writeMarker makes a marker appear in dir, whole and synced.
func writeMarker(dir string, names []string) error {
	err := files.Write(filepath.Join(dir, markerName), func(w io.Writer) error {
		return json.NewEncoder(w).Encode(marker{markerVersion, append([]string{}, names...)})
	})
	if err != nil {
		return err
	}
	return syncFolder(dir)
}

// seal syncs the files in a staging folder, and then lists them in its marker.
func seal(staging string) error {
	list, err := entries(staging, validName)
	if err != nil {
		return err
	}
	var files []string
	for _, entry := range list {
		if !entry.regular || !validName(entry.name) {
			return fmt.Errorf("a save holds only regular files not named %s*, and %q is not one", ownPrefix, entry.name)
		}
		if err := syncFile(filepath.Join(staging, entry.name)); err != nil {
			return err
		}
		files = append(files, entry.name)
	}
	if err := syncSubfolders(staging, files); err != nil {
		return err
	}
	return writeMarker(staging, files)
}

// unlisted returns what the user has put in a folder that has a marker.
func unlisted(dir string) ([]string, error) {
	files, err := readMarker(dir)
	if err != nil {
		return nil, err
	}
	list, err := entries(dir, func(sub string) bool {
		return slices.ContainsFunc(files, func(name string) bool { return strings.HasPrefix(name, sub+"/") })
	})
	var others []string
	for _, entry := range list {
		saved := entry.regular && slices.Contains(files, entry.name)
		if !saved && !strings.HasPrefix(entry.name, ownPrefix) {
			others = append(others, entry.name)
		}
	}
	return others, err
}
