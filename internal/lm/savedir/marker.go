package savedir

import (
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

func validName(name string) bool {
	return filepath.IsLocal(name) && name == filepath.Base(name) && name != "." &&
		!strings.HasPrefix(name, ownPrefix) && utf8.ValidString(name)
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
	entries, err := os.ReadDir(staging)
	if err != nil {
		return err
	}
	var files []string
	for _, entry := range entries {
		if !entry.Type().IsRegular() || !validName(entry.Name()) {
			return fmt.Errorf("a save holds only regular files not named %s*, and %q is not one", ownPrefix, entry.Name())
		}
		if err := syncFile(filepath.Join(staging, entry.Name())); err != nil {
			return err
		}
		files = append(files, entry.Name())
	}
	return writeMarker(staging, files)
}

// unlisted returns what the user has put in a folder that has a marker.
func unlisted(dir string) ([]string, error) {
	files, err := readMarker(dir)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	var others []string
	for _, entry := range entries {
		saved := entry.Type().IsRegular() && slices.Contains(files, entry.Name())
		if !saved && !strings.HasPrefix(entry.Name(), ownPrefix) {
			others = append(others, entry.Name())
		}
	}
	return others, err
}
