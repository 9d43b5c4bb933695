package hub_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/slate/slate/hub"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/lm/chat"
	"github.com/slate/slate/lm/tokenizer"
)

const name, pooling = "owner/model", "1_Pooling/config.json"

var files = map[string]string{"config.json": "{}", "model.safetensors": "weights", pooling: "mean"}

// serve starts a hub with one private model, and returns the options that open it.
func serve(t *testing.T) (*httptest.Server, []hub.Option) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, file, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"+name+"/resolve/"), "/")
		text, ok := files[file]
		switch {
		case r.Header.Get("Authorization") != "Bearer secret":
			w.WriteHeader(http.StatusUnauthorized)
		case !ok:
			w.Header().Set("X-Error-Code", "EntryNotFound")
			w.WriteHeader(http.StatusNotFound)
		default:
			w.Header().Set("X-Repo-Commit", strings.Repeat("a", 40))
			w.Header().Set("Etag", fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(text))))
			http.ServeContent(w, r, file, time.Time{}, strings.NewReader(text))
		}
	}))
	t.Cleanup(server.Close)
	t.Setenv("HF_ENDPOINT", server.URL)
	t.Setenv("HF_HUB_OFFLINE", "0")
	t.Setenv("HF_TOKEN", "another")
	return server, []hub.Option{hub.Token("secret"), hub.CacheDir(t.TempDir())}
}

func TestModel(t *testing.T) {
	_, opts := serve(t)
	arrived := map[string]int64{}
	dir := testenv.Must(hub.Model(t.Context(), name, append(opts, hub.Progress(func(file string, done, _ int64) { arrived[file] = done }))...))
	if got := testenv.Must(os.ReadFile(filepath.Join(dir, "model.safetensors"))); string(got) != "weights" || len(arrived) != 2 || arrived["model.safetensors"] != 7 {
		t.Errorf("the weights are %q, after %v", got, arrived)
	}
	if path := testenv.Must(hub.File(t.Context(), dir, "config.json")); path != filepath.Join(dir, "config.json") {
		t.Errorf("a folder's file is at %s", path)
	}
	if _, err := hub.Model(t.Context(), name, hub.CacheDir(t.TempDir())); err == nil || !strings.Contains(err.Error(), "HF_TOKEN") {
		t.Errorf("with the wrong token: %v", err)
	}
}

func TestFile(t *testing.T) {
	server, opts := serve(t)
	var notice string
	opts = append(opts, hub.Notices(func(line string) { notice = line }))
	present := func() {
		t.Helper()
		path := testenv.Must(hub.File(t.Context(), name, pooling, opts...))
		if beside := testenv.Must(os.ReadDir(filepath.Join(path, "..", ".."))); string(testenv.Must(os.ReadFile(path))) != "mean" || len(beside) != 1 {
			t.Errorf("fetched %s, and %v", path, beside)
		}
	}
	absent := func() {
		t.Helper()
		if _, err := hub.File(t.Context(), name, "absent.json", opts...); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a missing file gives %v", err)
		}
	}
	present()
	absent()
	for _, bad := range []string{"", ".", "../config.json", "/config.json", `a\b`} {
		if _, err := hub.File(t.Context(), name, bad, opts...); err == nil || !strings.Contains(err.Error(), "not the name of a file") {
			t.Errorf("%q gives %v", bad, err)
		}
	}
	server.Close()
	if present(); !strings.Contains(notice, "cached copy") {
		t.Errorf("with the hub down, the notice is %q", notice)
	}
	t.Setenv("HF_HUB_OFFLINE", "1")
	present()
	absent()
}

func TestATokenizerComesWithoutTheWeights(t *testing.T) {
	before := files
	defer func() { files = before }()
	files = map[string]string{
		"config.json": "{}", "model.safetensors": "weights", "chat_template.jinja": "b{{ eos_token }}",
		"tokenizer.json": `{"model": {"vocab": {"a": 0, "b": 1}, "merges": []}}`, "tokenizer_config.json": `{"eos_token": "a"}`,
	}
	_, opts := serve(t)
	arrived := map[string]bool{}
	opts = append(opts, hub.Progress(func(file string, _, _ int64) { arrived[file] = true }))
	for _, offline := range []string{"0", "1"} {
		t.Setenv("HF_HUB_OFFLINE", offline)
		template := testenv.Must(chat.New(testenv.Must(tokenizer.Load(t.Context(), name, opts...))))
		if text := testenv.Must(template.Render(chat.Chat{}, false)); text != "ba" || len(arrived) != 3 || arrived["model.safetensors"] {
			t.Errorf("the template gives %q, after %v", text, arrived)
		}
	}
}
