package hub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slate/slate/internal/testenv"
)

func TestDownloadsOnceAndThenNeedsNoNetwork(t *testing.T) {
	h, c := newHub(t, nil)
	var last Progress
	c.Progress = func(p Progress) { last = p }
	dir := wantModel(t, c, modelName)
	if entries, _ := os.ReadDir(dir); len(entries) != 3 || last != (Progress{weightsName, 10000, 10000}) {
		t.Errorf("fetched %v, ending at %v", entries, last)
	}
	for _, name := range []string{modelName, modelName + "@refs/pr/1", modelName + "@" + commit, dir} {
		wantModel(t, c, name)
	}
	h.commit = strings.Repeat("b", 40)
	if dir = wantModel(t, c, modelName); filepath.Base(dir) != h.commit || len(h.ranges) != 1 {
		t.Errorf("resolved to %s with %d downloads", dir, len(h.ranges))
	}
	h.Close()
	var notice string
	c.Notice = func(line string) { notice = line }
	if wantModel(t, c, modelName) != dir || !strings.Contains(notice, "cached copy") {
		t.Errorf("the notice is %q", notice)
	}
	wantError(t, c, "owner/other", "download failed")
	c.Offline = true
	wantModel(t, c, modelName+"@refs/pr/1")
	wantError(t, c, "owner/other", "HF_HUB_OFFLINE")
}

func TestRecoversFromFaults(t *testing.T) {
	busy, wrong := refuse(http.StatusServiceUnavailable, ""), sending(strings.Repeat("x", len(weights)))
	for name, c := range map[string]struct {
		faults []fault
		ranges []string
	}{
		"busy":           {[]fault{busy, refuse(http.StatusTooManyRequests, "")}, []string{"", "", ""}},
		"cut":            {[]fault{cutAfter(100)}, []string{"", "bytes=100-"}},
		"stalled":        {[]fault{stallAfter(100)}, []string{"", "bytes=100-"}},
		"range ignored":  {[]fault{cutAfter(100), sending(weights)}, []string{"", "bytes=100-"}},
		"range refused":  {[]fault{cutAfter(100), refuse(416, "")}, []string{"", "bytes=100-", ""}},
		"range is wrong": {[]fault{cutAfter(100), refuse(206, "")}, []string{"", "bytes=100-", ""}},
		"corrupt":        {[]fault{wrong}, []string{"", ""}},
		"too long":       {[]fault{sending(weights + "x")}, []string{"", ""}},
		"progress earns attempts": {
			[]fault{cutAfter(1), cutAfter(2), cutAfter(3), cutAfter(4)},
			[]string{"", "bytes=1-", "bytes=2-", "bytes=3-", "bytes=4-"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			h, client := newHub(t, onWeights(c.faults...))
			if name == "stalled" {
				client.Stall = time.Second
			}
			wantModel(t, client, modelName)
			if !slices.Equal(h.ranges, c.ranges) {
				t.Errorf("asked for %q, want %q", h.ranges, c.ranges)
			}
		})
	}
}

func TestAnInterruptedRunIsResumed(t *testing.T) {
	h, c := newHub(t, onWeights(stallAfter(100)))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c.Progress = func(p Progress) {
		if p.Done == 100 {
			cancel()
		}
	}
	if _, err := c.Resolve(ctx, modelName); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	wantModel(t, c, modelName)
	if !slices.Equal(h.ranges, []string{"", "bytes=100-"}) {
		t.Errorf("asked for %q", h.ranges)
	}
}

func TestRefusalsLeaveNoModel(t *testing.T) {
	wrong := sending(strings.Repeat("x", len(weights)))
	for want, f := range map[string]fault{
		"gated":                  refuse(401, "GatedRepo"),
		"not found on the hub":   refuse(401, "RepoNotFound"),
		"no such revision":       refuse(404, "RevisionNotFound"),
		"no such model":          refuse(404, ""),
		"answered 500":           refuse(500, ""),
		"size and hash":          onWeights(wrong, wrong),
		"gave the etag":          withHeader("Etag", `"../../../escaped"`),
		"gave the commit":        withHeader("X-Repo-Commit", "../../../escaped"),
		`and the size "-1"`:      withHeader("X-Linked-Size", "-1"),
		"tokenizer.json: what a": withHeader("Etag", commit),
		"too many redirects": func(w http.ResponseWriter, r *http.Request) bool {
			http.Redirect(w, r, r.URL.Path, http.StatusFound)
			return true
		},
	} {
		_, c := newHub(t, f)
		wantError(t, c, modelName, want)
		c.Offline = true
		wantError(t, c, modelName+"@"+commit, "HF_HUB_OFFLINE")
	}
}

func TestShardedWeights(t *testing.T) {
	h, c := newHub(t, nil)
	delete(h.files, weightsName)
	wantError(t, c, modelName, "no safetensors")

	c.CacheDir = t.TempDir()
	h.files[weightsName+".index.json"] = `{"weight_map":{"a":"../../../a.safetensors"}}`
	wantError(t, c, modelName, "own folder")

	c.CacheDir = t.TempDir()
	h.files[weightsName+".index.json"] = `{"weight_map":{"a":"1.safetensors","b":"2 #?.safetensors"}}`
	h.files["1.safetensors"], h.files["2 #?.safetensors"] = "one", "two"
	dir, err := c.Resolve(t.Context(), modelName)
	if err != nil || checkFolder(dir) != nil {
		t.Fatal(err, checkFolder(dir))
	}
	if err := os.Remove(filepath.Join(dir, "1.safetensors")); err != nil {
		t.Fatal(err)
	}
	wantError(t, c, dir, "lacks 1.safetensors")
}

func TestBadNamesNeverReachTheHub(t *testing.T) {
	_, c := newHub(t, func(_ http.ResponseWriter, r *http.Request) bool {
		t.Errorf("asked for %s", r.URL)
		return false
	})
	for _, name := range []string{"", "./tuend", "../tuend", "tuend/", "a/b/c", filepath.Join(t.TempDir(), "tuend"), "a--b", "~/x"} {
		wantError(t, c, name, "there is no folder")
	}
	wantError(t, c, modelName+"@../../x", "not the name of a branch")
	wantError(t, c, t.TempDir(), "has no config.json")
	wantError(t, c, "hub.go", "is a file")
}

func TestTheTokenStaysWithTheHub(t *testing.T) {
	var downloads atomic.Int32
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if downloads.Add(1); r.Header.Get("Authorization") != "" {
			t.Error("the token followed a redirect to another port")
		}
		fmt.Fprint(w, weights)
	}))
	defer storage.Close()
	_, c := newHub(t, func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.Header.Get("Authorization") != "Bearer secret":
			refuse(401, "GatedRepo")(w, r)
		case strings.HasPrefix(r.URL.Path, "/renamed/"):
			http.Redirect(w, r, "/owner"+strings.TrimPrefix(r.URL.Path, "/renamed"), http.StatusTemporaryRedirect)
		case strings.HasSuffix(r.URL.Path, weightsName):
			w.Header().Set("X-Linked-Etag", w.Header().Get("Etag"))
			w.Header().Set("X-Linked-Size", fmt.Sprint(len(weights)))
			http.Redirect(w, r, storage.URL, http.StatusFound)
		default:
			return false
		}
		return true
	})
	c.Token = "secret"
	wantModel(t, c, "renamed/model")
	if downloads.Load() != 1 {
		t.Errorf("the storage had %d requests", downloads.Load())
	}
}

// No request is sent here: these chains only pass through the rule.
func TestWhichRedirectsKeepTheToken(t *testing.T) {
	for chain, want := range map[string]bool{
		"https://hub.test/b":                      true,
		"http://hub.test/b":                       false,
		"https://hub.test:8443/b":                 false,
		"https://cdn.hub.test/b":                  false,
		"https://other.test/b https://hub.test/c": false,
	} {
		var requests []*http.Request
		for _, address := range strings.Fields("https://hub.test/a " + chain) {
			requests = append(requests, httptest.NewRequest(http.MethodGet, address, nil))
		}
		next := requests[len(requests)-1]
		next.Header.Set("Authorization", "Bearer secret")
		if err := checkRedirect(next, requests[:len(requests)-1]); err != nil || (next.Header.Get("Authorization") != "") != want {
			t.Errorf("%s: error %v, header %v", chain, err, next.Header)
		}
	}
}

// Each caller opens the lock for itself, just as separate processes do.
func TestCallersAtOnceShareOneDownload(t *testing.T) {
	h, c := newHub(t, nil)
	var group sync.WaitGroup
	for range 6 {
		group.Go(func() {
			if _, err := c.Resolve(t.Context(), modelName); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if wantModel(t, c, modelName); len(h.ranges) != 1 {
		t.Errorf("the weights were downloaded %d times", len(h.ranges))
	}
}

func TestFromEnv(t *testing.T) {
	for _, variable := range []string{"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"} {
		t.Setenv(variable, "")
	}
	home := t.TempDir()
	t.Setenv("HF_HOME", home)
	t.Setenv("HF_HUB_OFFLINE", "0")
	if err := os.WriteFile(filepath.Join(home, "token"), []byte("from-file\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if c := FromEnv(); c.Token != "from-file" || c.CacheDir != filepath.Join(home, "hub") || c.Offline {
		t.Errorf("got %+v", c)
	}
	for variable, value := range map[string]string{"HF_TOKEN": "t", "HF_HUB_CACHE": "c", "HF_ENDPOINT": "e", "HF_HUB_OFFLINE": "yes"} {
		t.Setenv(variable, value)
	}
	if c := FromEnv(); c.Token != "t" || c.CacheDir != "c" || c.Endpoint != "e" || !c.Offline {
		t.Errorf("got %+v", c)
	}
}

const pythonCheck = `
import sys
from huggingface_hub import hf_hub_download, scan_cache_dir
ours, theirs, endpoint = sys.argv[1:]
report = scan_cache_dir(ours)
assert not report.warnings and [r.nb_files for r in report.repos] == [3], report
for name in "config.json", "model.safetensors":
    a = hf_hub_download("owner/model", name, cache_dir=ours, local_files_only=True)
    b = hf_hub_download("owner/model", name, cache_dir=theirs, endpoint=endpoint, token=False)
    assert open(a).read() == open(b).read()
`

func TestSharesItsCacheWithPython(t *testing.T) {
	testenv.Long(t)
	h, c := newHub(t, nil)
	wantModel(t, c, modelName)
	theirs := t.TempDir()
	t.Setenv("HF_HOME", t.TempDir())
	t.Setenv("HF_ENDPOINT", h.URL)
	t.Setenv("HF_HUB_OFFLINE", "0")
	t.Setenv("HF_HUB_DISABLE_TELEMETRY", "1")
	testenv.RunPython(t, pythonCheck, c.CacheDir, theirs, h.URL)
	c.CacheDir, h.ranges = theirs, nil
	for _, c.Offline = range []bool{true, false} {
		wantModel(t, c, modelName)
	}
	if len(h.ranges) != 0 {
		t.Error("the weights that Python had cached were downloaded again")
	}
}

func TestNamedTemplatesAreFetched(t *testing.T) {
	const listing = `[{"path": "additional_chat_templates/rag.jinja"}, {"path": "additional_chat_templates/../../tool_use.jinja"}]`
	for name, answer := range map[string]fault{"rag.jinja": sending(listing), "tool_use.jinja": refuse(http.StatusNotFound, "")} {
		h, c := newHub(t, func(w http.ResponseWriter, r *http.Request) bool {
			return strings.HasPrefix(r.URL.Path, "/api/models/"+modelName+"/tree/"+commit) && answer(w, r)
		})
		h.files["rag.jinja"], h.files["tool_use.jinja"] = "rag.jinja", "tool_use.jinja"
		folder := filepath.Join(wantModel(t, c, modelName), "additional_chat_templates")
		entries, _ := os.ReadDir(folder)
		if text, err := os.ReadFile(filepath.Join(folder, name)); string(text) != name || len(entries) != 1 {
			t.Errorf("%s holds %q (%v), among %v", name, text, err, entries)
		}
	}
}
