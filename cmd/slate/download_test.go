package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slate/slate/internal/testenv"
)

var servedCommit = strings.Repeat("a", 40)

// fakeHub has one folder, which is both the model and the dataset owner/name.
type fakeHub struct {
	folder  fs.FS
	mu      sync.Mutex
	fetched []string
}

// serve starts a hub on loopback, and makes it the one that is used.
func serve(t *testing.T, dir string) *fakeHub {
	hub, routes := &fakeHub{folder: os.DirFS(dir)}, http.NewServeMux()
	routes.HandleFunc("/owner/name/resolve/{revision}/{file...}", hub.file)
	routes.HandleFunc("/datasets/owner/name/resolve/{revision}/{file...}", hub.file)
	routes.HandleFunc("/api/datasets/owner/name/revision/main", hub.list)
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	for name, value := range map[string]string{"HF_ENDPOINT": server.URL, "HF_HUB_CACHE": t.TempDir(), "HF_HUB_OFFLINE": "0", "HF_TOKEN": "none"} {
		t.Setenv(name, value)
	}
	return hub
}

func (h *fakeHub) file(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("file")
	content, err := fs.ReadFile(h.folder, name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	if r.Method == http.MethodGet {
		h.mu.Lock()
		h.fetched = append(h.fetched, name)
		h.mu.Unlock()
	}
	w.Header().Set("X-Repo-Commit", servedCommit)
	w.Header().Set("Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}

func (h *fakeHub) list(w http.ResponseWriter, _ *http.Request) {
	var siblings []string
	testenv.Must(0, fs.WalkDir(h.folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			siblings = append(siblings, fmt.Sprintf(`{"rfilename": %q}`, name))
		}
		return err
	}))
	fmt.Fprintf(w, `{"id": "owner/name", "sha": %q, "siblings": [%s]}`, servedCommit, strings.Join(siblings, ", "))
}

// downloads lists the files whose content was asked for, in order.
func (h *fakeHub) downloads() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.fetched)
}

func (h *fakeHub) weightDownloads() int {
	return strings.Count(strings.Join(h.downloads(), " "), "model.safetensors")
}

func TestWeightsAreDownloadedLast(t *testing.T) {
	testenv.Unhurried(t)
	train, generate := "train --device cpu --model owner/name --steps 1 --batch 1 ", "generate --device cpu --model owner/name "
	missing := filepath.Join(t.TempDir(), "missing")
	for _, c := range []struct {
		want          string
		args          []string
		file, content string // to put in the model
	}{
		{"model_type", words(train), "config.json", `{"model_type": "mamba"}`},
		{"Unigram", words(generate), "tokenizer.json", `{"model": {"type": "Unigram"}}`},
		{`"include"`, words(generate + "--chat"), "chat_template.jinja", "{% include 'x' %}"},
		{want: "does not exist", args: words(train+"--data", missing)},
		{want: "no column", args: words(train+"--data", file(t, "a.jsonl", `{"body": "a"}`))},
		{want: "does not exist", args: words(train+"--eval-data", missing)},
		{want: "does not exist", args: words("eval --device cpu --model owner/name --data", missing)},
		{want: "no such file", args: words(train+"--chat-template", missing)},
		{want: "--memory is", args: words(train + "--memory 1KiB")},
		{want: "96 positions", args: words(train + "--seq 97")},
		{want: "hold out 1", args: words(train + "--held-out 1")},
		{want: "cannot write the log", args: words(train+"--log", filepath.Join(missing, "log"))},
		{want: "shorten it", args: words(generate+"--prompt", strings.Repeat("z", 200))},
	} {
		dir := smallModel(t)
		if c.file != "" {
			testenv.Check(t, os.WriteFile(filepath.Join(dir, c.file), []byte(c.content), 0o666))
		}
		hub := serve(t, dir)
		if refused(t, c.want, c.args...); hub.weightDownloads() != 0 {
			t.Errorf("slate %v downloaded the weights", c.args)
		}
	}
	hub := serve(t, smallModel(t))
	slate(t, words(train+"--data", prose(t))...)
	if slate(t, words(generate+"--tokens 1")...); hub.weightDownloads() != 1 {
		t.Errorf("the weights were downloaded %d times", hub.weightDownloads())
	}
}
