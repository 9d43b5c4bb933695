package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slate/slate/internal/testenv"
)

// serve makes a folder the only model of a hub on loopback, and counts the downloads of its weights.
func serve(t *testing.T, dir string) *atomic.Int32 {
	downloads := new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := path.Base(r.URL.Path)
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			http.NotFound(w, r)
			return
		}
		if r.Method == http.MethodGet && name == "model.safetensors" {
			downloads.Add(1)
		}
		w.Header().Set("X-Repo-Commit", strings.Repeat("a", 40))
		w.Header().Set("Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	}))
	t.Cleanup(server.Close)
	for name, value := range map[string]string{"HF_ENDPOINT": server.URL, "HF_HUB_CACHE": t.TempDir(), "HF_HUB_OFFLINE": "0", "HF_TOKEN": "none"} {
		t.Setenv(name, value)
	}
	return downloads
}

func TestWeightsAreDownloadedLast(t *testing.T) {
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
		{want: "96 positions", args: words(train + "--seq 97")},
		{want: "hold out 1", args: words(train + "--held-out 1")},
		{want: "cannot write the log", args: words(train+"--log", filepath.Join(missing, "log"))},
		{want: "shorten it", args: words(generate+"--prompt", strings.Repeat("z", 200))},
	} {
		dir := smallModel(t)
		if c.file != "" {
			testenv.Check(t, os.WriteFile(filepath.Join(dir, c.file), []byte(c.content), 0o666))
		}
		downloads := serve(t, dir)
		if refused(t, c.want, c.args...); downloads.Load() != 0 {
			t.Errorf("slate %v downloaded the weights", c.args)
		}
	}
	downloads := serve(t, smallModel(t))
	slate(t, words(train+"--data", prose(t))...)
	if slate(t, words(generate+"--tokens 1")...); downloads.Load() != 1 {
		t.Errorf("the weights were downloaded %d times", downloads.Load())
	}
}
