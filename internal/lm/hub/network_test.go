package hub

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestACachedModelOutlivesItsAccess(t *testing.T) {
	var answer fault
	_, c := newHub(t, func(w http.ResponseWriter, r *http.Request) bool { return answer != nil && answer(w, r) })
	dir := wantModel(t, c, modelName)
	page := func(w http.ResponseWriter, r *http.Request) bool {
		clear(w.Header())
		return sending("<html>Sign in to the network</html>")(w, r)
	}
	for _, answer = range []fault{refuse(401, ""), refuse(401, "RepoNotFound"), refuse(403, "GatedRepo"), refuse(404, ""), refuse(407, ""), page} {
		var notice string
		c.Notice = func(line string) { notice = line }
		if wantModel(t, c, modelName) != dir || !strings.Contains(notice, "cached copy") {
			t.Errorf("the notice is %q", notice)
		}
		if got, err := c.File(t.Context(), modelName, "tokenizer.json"); got != filepath.Join(dir, "tokenizer.json") {
			t.Errorf("after %q: got %s, %v", notice, got, err)
		}
		if _, err := c.File(t.Context(), modelName, "vocab.txt"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("after %q: got %v for a file that is known to be absent", notice, err)
		}
	}
	answer = refuse(404, "RevisionNotFound")
	wantError(t, c, modelName, "no such revision")
}

func TestTheHubsOwnWordsAreShown(t *testing.T) {
	for code, status := range map[string]int{"GatedRepo": 403, "RepoNotFound": 401, "RevisionNotFound": 404, "Mirror": 404, "Other": 400, "": 429} {
		_, c := newHub(t, func(w http.ResponseWriter, r *http.Request) bool {
			w.Header().Set("X-Error-Message", "Awaiting review\u009b")
			return refuse(status, code)(w, r)
		})
		wantError(t, c, modelName, `"Awaiting review\u009b"`)
	}
}

func TestAskedWait(t *testing.T) {
	for headers, want := range map[[2]string]time.Duration{
		{`"resolvers";r=0;t=240`, "3"}:  241 * time.Second,
		{`"api"; r=0; t=5`, ""}:         6 * time.Second,
		{`"resolvers";r=40;t=240`, "3"}: 3 * time.Second,
		{"", "soon"}:                    0,

		{"", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)}: time.Hour,
	} {
		got := askedWait(&http.Response{Header: http.Header{"Ratelimit": {headers[0]}, "Retry-After": {headers[1]}}})
		if got > want || got < want*99/100 {
			t.Errorf("%q: got %v, want %v", headers, got, want)
		}
	}
}

func TestRepliesWithNoLength(t *testing.T) {
	var h *fakeHub
	spoiled := true
	h, c := newHub(t, func(w http.ResponseWriter, r *http.Request) bool {
		text, ok := h.files[path.Base(r.URL.Path)]
		if spoiled && getsWeights(r) {
			text = text[:100]
		}
		if ok {
			w.(http.Flusher).Flush() // so the reply is chunked
			fmt.Fprint(w, text)
		}
		return ok
	})
	wantError(t, c, modelName, "size and hash")
	spoiled = false
	var last Progress
	c.Progress = func(p Progress) { last = p }
	if wantModel(t, c, modelName); last.Done != int64(len(weights)) {
		t.Errorf("the last progress was %v", last)
	}
}

func TestVariablesInPathsAndImplicitTokens(t *testing.T) {
	for variable, value := range map[string]string{
		"HF_HOME": "$SCRATCH/${GROUP}x/$SLATE_NOT_SET", "SCRATCH": "/s", "GROUP": "g", "HF_HUB_CACHE": "", "HUGGINGFACE_HUB_CACHE": "",
		"HF_TOKEN": "t", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
	} {
		t.Setenv(variable, value)
	}
	if c := FromEnv(); c.CacheDir != filepath.FromSlash("/s/gx/$SLATE_NOT_SET/hub") || c.Token != "" {
		t.Errorf("got %+v", c)
	}
}
