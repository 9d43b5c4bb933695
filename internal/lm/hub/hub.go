// Package hub finds a model's files, in a folder or on a Hugging Face hub.
//
// Downloads go to the cache that huggingface_hub keeps, under its locks, so that each uses what
// the other has fetched. They are retried, resumed, and checked against their size and hash.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/slate/slate/internal/files"
	"github.com/slate/slate/internal/format/safetensors"
	"github.com/slate/slate/internal/lm/config"
)

// Progress tells how much of a file has arrived. Done falls if a download has to start again.
// Total is -1 if the server does not tell it.
type Progress struct {
	File        string
	Done, Total int64
}

// A Client resolves the names of models. Start from [FromEnv].
type Client struct {
	Endpoint string
	Token    string // sent to Endpoint's scheme, host and port, and nowhere else
	CacheDir string
	Offline  bool

	Stall    time.Duration // a request fails after this long with no byte
	Attempts int           // how often in a row a request may fail with no progress
	Backoff  time.Duration // the first wait between attempts, which then doubles

	// These may be nil. They are called on the goroutine of Resolve.
	Progress func(Progress)
	Notice   func(line string) // a retry, or falling back on the cache
}

// FromEnv returns a client set up by the variables that huggingface_hub reads.
func FromEnv() *Client {
	home := envPath("HF_HOME")
	if user, err := os.UserHomeDir(); home == "" && (err == nil || envPath("XDG_CACHE_HOME") != "") {
		home = filepath.Join(cmp.Or(envPath("XDG_CACHE_HOME"), filepath.Join(user, ".cache")), "huggingface")
	}
	inHome := func(name string) string {
		if home == "" {
			return ""
		}
		return filepath.Join(home, name)
	}
	c := &Client{
		Endpoint: cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"),
		Token:    strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN"))),
		CacheDir: cmp.Or(envPath("HF_HUB_CACHE"), envPath("HUGGINGFACE_HUB_CACHE"), inHome("hub")),
		Offline:  isTrue(cmp.Or(os.Getenv("HF_HUB_OFFLINE"), os.Getenv("TRANSFORMERS_OFFLINE"))),
		Stall:    30 * time.Second,
		Attempts: 5,
		Backoff:  500 * time.Millisecond,
	}
	if stall, err := time.ParseDuration(os.Getenv("HF_HUB_DOWNLOAD_TIMEOUT") + "s"); err == nil && stall > 0 {
		c.Stall = stall
	}
	if c.Token == "" {
		token, _ := files.Read(cmp.Or(envPath("HF_TOKEN_PATH"), inHome("token")), 1<<16) // most people have none
		c.Token = strings.TrimSpace(string(token))
	}
	if isTrue(os.Getenv("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
		c.Token = ""
	}
	return c
}

func isTrue(value string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(value))
}

var variablePattern = regexp.MustCompile(`\$\w+|\$\{[^}]*\}`)

// envPath expands ~ and variables as Python does, which leaves one that is not set as it stands.
func envPath(variable string) string {
	path := os.Getenv(variable)
	if user, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		path = user + path[1:]
	}
	return variablePattern.ReplaceAllStringFunc(path, func(use string) string {
		if value, set := os.LookupEnv(strings.Trim(use, "${}")); set {
			return value
		}
		return use
	})
}

// Resolve returns a folder with the config, tokenizer and safetensors weights of a model, which is
// a folder, or a name on the hub such as "owner/name" or "owner/name@revision". A folder wins.
func (c *Client) Resolve(ctx context.Context, model string) (string, error) {
	return c.ResolveIf(ctx, model, func(string) bool { return true })
}

// ErrUnwanted says that the caller of [Client.ResolveIf] did not want the weights.
var ErrUnwanted = errors.New("its weights were not wanted")

// ResolveIf is Resolve. But before it fetches weights from the hub, it shows wanted the folder, which has all the other files by then.
func (c *Client) ResolveIf(ctx context.Context, model string, wanted func(dir string) bool) (string, error) {
	if info, err := os.Stat(model); err == nil {
		if !info.IsDir() {
			return "", fmt.Errorf("%s is a file: give the model's folder", model)
		}
		if err := checkFolder(model); err != nil {
			return "", err
		}
		return model, nil
	}
	r, err := c.repository(model)
	if err != nil {
		return "", err
	}
	dir, err := r.resolve(ctx, wanted)
	if err != nil {
		return "", fmt.Errorf("model %s: %w", model, err)
	}
	return dir, nil
}

var (
	namePattern     = regexp.MustCompile(`^(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}$`)
	revisionPattern = regexp.MustCompile(`^\w[\w.+-]*(/\w[\w.+-]*)*$`)
)

func (c *Client) repository(model string) (*repository, error) {
	name, revision, pinned := strings.Cut(model, "@")
	if !pinned {
		revision = "main"
	}
	switch {
	case !IsName(name):
		return nil, fmt.Errorf("there is no folder %q, and a model on the hub is named like owner/name", model)
	case !revisionPattern.MatchString(revision):
		return nil, fmt.Errorf("%q is not the name of a branch, a tag or a commit", revision)
	case c.CacheDir == "":
		return nil, errors.New("there is no home folder to keep models in: set HF_HOME")
	}
	return &repository{Client: c, name: name, revision: revision}, nil
}

var errNoSafetensors = errors.New("it has no safetensors weights, and Slate reads no others: convert them with transformers' save_pretrained")

// holds reports whether dir has an entry of that name. Its reader says so if it is not a regular file.
func holds(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

// IsLoneAdapter reports whether dir holds an adapter, and no weights for it to go on.
func IsLoneAdapter(dir string) bool {
	return holds(dir, config.AdapterFileName) && !holds(dir, safetensors.WeightsName) && !holds(dir, safetensors.IndexName)
}

// checkFolder checks that dir has a config and all of its weights, or else an adapter.
func checkFolder(dir string) error {
	has := func(name string) bool { return holds(dir, name) }
	switch {
	case IsLoneAdapter(dir):
		return nil
	case !has(config.FileName):
		return fmt.Errorf("the folder %s has no %s: give the folder that a model was saved to", dir, config.FileName)
	case has(safetensors.WeightsName):
		return nil
	case !has(safetensors.IndexName):
		return fmt.Errorf("%s: %w", dir, errNoSafetensors)
	}
	index, err := safetensors.ReadIndex(filepath.Join(dir, safetensors.IndexName))
	for _, shard := range index.Shards() {
		if !has(shard) {
			return fmt.Errorf("the folder %s lacks %s, which its index lists", dir, shard)
		}
	}
	return err
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func (c *Client) notice(text string, args ...any) {
	if c.Notice != nil {
		c.Notice(fmt.Sprintf(text, args...))
	}
}
