package hub

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	modelName   = "owner/model"
	weightsName = "model.safetensors"
)

var (
	commit  = strings.Repeat("a", 40)
	weights = strings.Repeat("0123456789", 1000)
)

// A fault may answer a request in the hub's place, and says whether it did.
type fault func(http.ResponseWriter, *http.Request) bool

// A fakeHub serves one model on loopback.
type fakeHub struct {
	*httptest.Server
	files  map[string]string
	commit string
	fault  fault

	mu     sync.Mutex
	ranges []string // of each GET of the weights
}

func newHub(t *testing.T, f fault) (*fakeHub, *Client) {
	h := &fakeHub{commit: commit, fault: f, files: map[string]string{
		"config.json": `{"model_type":"gpt2"}`, "tokenizer.json": "{}", weightsName: weights, "pytorch_model.bin": "unwanted",
	}}
	h.Server = httptest.NewServer(h)
	t.Cleanup(h.Close)
	return h, &Client{Endpoint: h.URL, CacheDir: t.TempDir(), Stall: 20 * time.Second, Attempts: 3, Backoff: time.Millisecond}
}

func getsWeights(r *http.Request) bool {
	return r.Method == http.MethodGet && path.Base(r.URL.Path) == weightsName
}

func (h *fakeHub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if getsWeights(r) {
		h.mu.Lock()
		h.ranges = append(h.ranges, r.Header.Get("Range"))
		h.mu.Unlock()
	}
	name := path.Base(r.URL.Path)
	text, ok := h.files[name]
	w.Header().Set("X-Repo-Commit", h.commit)
	w.Header().Set("Etag", fmt.Sprintf(`W/"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(text), text))))
	if strings.HasSuffix(name, ".safetensors") {
		w.Header().Set("Etag", fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(text))))
	}
	switch {
	case h.fault != nil && h.fault(w, r):
	case !ok || !strings.HasPrefix(r.URL.Path, "/"+modelName+"/resolve/"):
		refuse(http.StatusNotFound, "EntryNotFound")(w, r)
	default:
		http.ServeContent(w, r, name, time.Time{}, strings.NewReader(text))
	}
}

func refuse(status int, code string) fault {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("X-Error-Code", code)
		w.WriteHeader(status)
		return true
	}
}

func withHeader(key, value string) fault {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set(key, value)
		return false
	}
}

// onWeights applies faults, in turn, to the first downloads of the weights.
func onWeights(faults ...fault) fault {
	queue := make(chan fault, len(faults))
	for _, f := range faults {
		queue <- f
	}
	close(queue)
	return func(w http.ResponseWriter, r *http.Request) bool {
		if !getsWeights(r) {
			return false
		}
		f, ok := <-queue
		return ok && f(w, r)
	}
}

// sending answers with text as if it were the whole file.
func sending(text string) fault {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		fmt.Fprint(w, text)
		return true
	}
}

// cutAfter promises the whole weights and hangs up after n bytes.
func cutAfter(n int) fault {
	return func(w http.ResponseWriter, r *http.Request) bool {
		w.Header().Set("Content-Length", fmt.Sprint(len(weights)))
		return sending(weights[:n])(w, r)
	}
}

func stallAfter(n int) fault {
	return func(w http.ResponseWriter, r *http.Request) bool {
		cutAfter(n)(w, r)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		return true
	}
}

func wantModel(t *testing.T, c *Client, name string) string {
	t.Helper()
	dir, err := c.Resolve(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(filepath.Join(dir, weightsName)); string(got) != weights {
		t.Fatalf("the weights have %d bytes, and are wrong (%v)", len(got), err)
	}
	return dir
}

func wantError(t *testing.T, c *Client, name, text string) {
	t.Helper()
	_, err := c.Resolve(t.Context(), name)
	if err == nil || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "\n") {
		t.Errorf("%s: got error %v, want one line with %q", name, err, text)
	}
}
