package data

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/slate/slate/internal/lm/hub"
)

// isHubName tells "owner/name" from a mistyped path, which has the extension of a file of data or starts in a folder that exists.
func isHubName(name string) bool {
	repository, _, _ := strings.Cut(name, "@")
	owner, _, _ := strings.Cut(repository, "/")
	_, err := os.Stat(owner)
	return strings.Count(repository, "/") == 1 && hub.IsName(repository) && err != nil && !(file{path: repository}).mayBeSplit()
}

// listHub goes by the names of a dataset's files, and downloads one only when it is opened.
func listHub(ctx context.Context, client *hub.Client, name string, want choice) (*listing, error) {
	dataset, err := client.Dataset(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("%s does not exist, and as a dataset: %w", name, err)
	}
	var l listing
	for _, path := range dataset.Files {
		f := file{name: name + "/" + path, path: path, open: func() (io.ReadCloser, error) {
			local, err := dataset.Fetch(ctx, path)
			if err != nil {
				return nil, downloadError{err}
			}
			return os.Open(local)
		}}
		if hidden := strings.Contains("/"+path, "/."); !hidden && (f.mayBeSplit() || path == cardName) {
			l.files = append(l.files, f)
		}
	}
	if !slices.ContainsFunc(l.files, func(f file) bool { return !f.isCard() }) {
		return nil, fmt.Errorf("the dataset %s has no Parquet, JSON Lines, CSV or text files: export it to one of those", name)
	}
	return &l, l.sortDataset(name, nil, want)
}

// downloadError names its own cure.
type downloadError struct{ error }

func (e downloadError) Unwrap() error { return e.error }
