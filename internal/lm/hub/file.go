package hub

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// File returns the path of one file of a model, which is named as for [Client.Resolve]. The file's name has slashes.
// If the model has no such file, the error is [fs.ErrNotExist].
func (c *Client) File(ctx context.Context, model, name string) (string, error) {
	if !fs.ValidPath(name) || name == "." || strings.Contains(name, `\`) || !filepath.IsLocal(name) {
		return "", fmt.Errorf("%q is not the name of a file within a model, such as 1_Pooling/config.json", name)
	}
	return c.fileWith(ctx, model, name, func(*repository) []string { return nil })
}

// Tokenizer returns a folder with the files of a model's tokenizer, and fetches no weights.
func (c *Client) Tokenizer(ctx context.Context, model string) (string, error) {
	path, err := c.fileWith(ctx, model, "tokenizer.json", func(r *repository) []string {
		return append(r.namedTemplates(ctx), "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja")
	})
	return filepath.Dir(path), err
}

// fileWith is File that first fetches those of some other files that the model has.
func (c *Client) fileWith(ctx context.Context, model, name string, others func(*repository) []string) (string, error) {
	if _, err := os.Stat(model); err == nil {
		path := filepath.Join(model, name)
		if _, err := os.Stat(path); err != nil {
			return "", err
		}
		return path, nil
	}
	r, err := c.repository(model)
	if err != nil {
		return "", err
	}
	path, err := r.file(ctx, name, others)
	if errors.Is(err, errNoFile) {
		err = fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	}
	if err != nil {
		return "", fmt.Errorf("model %s: %w", model, err)
	}
	return path, nil
}

func (r *repository) file(ctx context.Context, name string, others func(*repository) []string) (string, error) {
	r.commit = r.cachedCommit()
	cached := r.snapshotPath(r.commit, name)
	isCached := r.commit != "" && isFile(cached)
	isAbsent := r.commit != "" && isFile(r.absencePath(name))
	switch {
	case r.Offline && isCached:
		return cached, nil
	case r.Offline && isAbsent:
		return "", errNoFile
	case r.Offline:
		return "", fmt.Errorf("%s is not in the cache %s, and HF_HUB_OFFLINE forbids a download: unset it", name, r.CacheDir)
	}
	err := r.findCommit(ctx, isCached || isAbsent)
	if err == nil {
		err = r.fetchPresent(ctx, others(r))
	}
	if err == nil {
		err = r.fetch(ctx, name)
	}
	if isAbsent && !isCached && cacheMayAnswer(ctx, err) {
		return "", errNoFile
	}
	if isCached && cacheMayAnswer(ctx, err) {
		r.notice("using the cached copy of %s: %v", name, err)
		return cached, nil
	}
	if _, whole := r.cachedSnapshot(); err == nil && !whole { // a whole model stays in use until its successor is whole too
		err = r.writeReference()
	}
	return r.snapshotPath(r.commit, name), err
}
