package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxListingBytes holds the names of a few hundred thousand files.
const maxListingBytes = 64 << 20

// A Dataset is one commit of a dataset on the hub.
type Dataset struct {
	Files []string // with slashes, and sorted

	repository *repository
}

// IsName reports whether name has the form of one on the hub, with no revision.
func IsName(name string) bool {
	return namePattern.MatchString(name) && !strings.Contains(name, "--") && !strings.Contains(name, "..")
}

// Dataset lists the files of a dataset, "owner/name" or "owner/name@revision". Without the hub it lists those in the cache.
func (c *Client) Dataset(ctx context.Context, name string) (*Dataset, error) {
	r, err := c.repository(name)
	if err != nil {
		return nil, err
	}
	r.dataset = true
	cached := r.cachedDataset()
	switch {
	case r.Offline && cached == nil:
		return nil, fmt.Errorf("it is not in the cache %s, and HF_HUB_OFFLINE forbids a download: unset it", r.CacheDir)
	case r.Offline:
		r.notice("using only the cached files of %s, since HF_HUB_OFFLINE is set", r.name)
		return cached, nil
	}
	d, err := r.listDataset(ctx, cached != nil)
	if cached != nil && cacheMayAnswer(ctx, err) {
		r.notice("using only the cached files of %s: %v", r.name, err)
		return cached, nil
	}
	if _, down := errors.AsType[transientError](err); down && ctx.Err() == nil {
		return nil, fmt.Errorf("the hub cannot be reached (%w): check the name, the network and HF_ENDPOINT", err)
	}
	return d, err
}

// Fetch returns the path of one of the dataset's files, which it downloads unless the cache has it.
func (d *Dataset) Fetch(ctx context.Context, name string) (string, error) {
	r := d.repository
	if err := r.fetch(ctx, name); err != nil {
		return "", err
	}
	return r.snapshotPath(r.commit, name), r.writeReference()
}

func (r *repository) listDataset(ctx context.Context, isCached bool) (*Dataset, error) {
	var listing struct {
		SHA      string
		Siblings []struct{ RFilename string }
	}
	asker := r.asker(isCached)
	err := asker.retry(ctx, r.name, func() error {
		response, err := asker.request(ctx, http.MethodGet, "api/datasets/"+r.name+"/revision/"+url.PathEscape(r.revision), 0)
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		text, err := io.ReadAll(io.LimitReader(response.Body, maxListingBytes))
		if err == nil && (json.Unmarshal(text, &listing) != nil || !commitPattern.MatchString(listing.SHA)) {
			err = errors.New("the server's answer is no list of files: check that HF_ENDPOINT is a Hugging Face hub")
		}
		return err
	})
	if errors.Is(err, errNoFile) {
		return nil, reword(err, "the hub has no such dataset: check the spelling")
	}
	if err != nil {
		return nil, err
	}
	r.commit = listing.SHA
	d := &Dataset{repository: r}
	for _, sibling := range listing.Siblings {
		name := sibling.RFilename
		if !fs.ValidPath(name) || strings.Contains(name, `\`) || !filepath.IsLocal(name) {
			return nil, fmt.Errorf("the server lists a file %.80q, which is not within the dataset", name)
		}
		d.Files = append(d.Files, name)
	}
	slices.Sort(d.Files)
	return d, nil
}

// cachedDataset returns nil if no file of the revision was ever fetched.
func (r *repository) cachedDataset() *Dataset {
	pinned := *r
	if pinned.commit = r.cachedCommit(); pinned.commit == "" {
		return nil
	}
	d := &Dataset{repository: &pinned}
	_ = fs.WalkDir(os.DirFS(r.snapshotPath(pinned.commit, "")), ".", func(name string, _ fs.DirEntry, _ error) error {
		if isFile(r.snapshotPath(pinned.commit, name)) {
			d.Files = append(d.Files, name)
		}
		return nil // what cannot be read is not cached
	})
	if slices.Sort(d.Files); len(d.Files) == 0 {
		return nil
	}
	return d
}
