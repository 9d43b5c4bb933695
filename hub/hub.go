// Package hub finds the files of pretrained models, in a folder or on the Hugging Face hub.
//
// A model's name is a folder, or a name on the hub such as "owner/name" or "owner/name@revision". A folder wins.
//
// Downloads go to the cache that Python's huggingface_hub keeps, so each uses what the other has fetched. They are retried,
// resumed, and checked against their size and hash. If the hub cannot be reached, a cached copy serves. That library's variables apply,
// among them HF_TOKEN, HF_HOME, HF_ENDPOINT and HF_HUB_OFFLINE. Goroutines and processes may fetch the same model at once.
package hub

import (
	"context"

	"github.com/slate/slate/internal/lm/hub"
)

// Model returns a folder with a model's config.json, its safetensors weights, and its tokenizer if it has one.
// The model may be of any kind. The folder may be shared, so do not write to it.
func Model(ctx context.Context, name string, opts ...Option) (dir string, err error) {
	return hub.With(opts...).Resolve(ctx, name)
}

// File returns the path of one file of a model, such as "1_Pooling/config.json", and fetches nothing else.
// If the model lacks it, the error matches fs.ErrNotExist.
func File(ctx context.Context, model, file string, opts ...Option) (path string, err error) {
	return hub.With(opts...).File(ctx, model, file)
}

// Option changes how files are fetched.
type Option = hub.Option

// Token gives an access token for private and gated models, in place of HF_TOKEN. It is sent to the hub's own address alone.
func Token(token string) Option {
	return hub.NewOption(func(c *hub.Client) { c.Token = token })
}

// CacheDir keeps downloads in dir, in place of HF_HUB_CACHE.
func CacheDir(dir string) Option {
	return hub.NewOption(func(c *hub.Client) { c.CacheDir = dir })
}

// Progress has report called, on the caller's goroutine, as the bytes of a file arrive. Done falls if a download has to start again.
// Total is -1 if the server does not tell it.
func Progress(report func(file string, done, total int64)) Option {
	return hub.NewOption(func(c *hub.Client) {
		if c.Progress = nil; report != nil {
			c.Progress = func(p hub.Progress) { report(p.File, p.Done, p.Total) }
		}
	})
}

// Notices has report called, on the caller's goroutine, with a line about each retry and each fall back on the cache.
func Notices(report func(line string)) Option {
	return hub.NewOption(func(c *hub.Client) { c.Notice = report })
}
