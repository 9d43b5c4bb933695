package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	maxRedirects   = 10
	maxWait        = 6 * time.Minute // whatever the server asks for. The hub counts requests in windows of 5.
	maxBackoff     = time.Minute
	cachedPatience = 10 * time.Second
)

var (
	errNoFile = errors.New("the hub has no such file")
	// errNeverInCommit is the hub's own word for it. A bare 404 may be a mirror's passing lack.
	errNeverInCommit = fmt.Errorf("%w", errNoFile)
	errNoRevision    = errors.New("the hub has no such revision: check what follows the @")
)

// A transientError is a failure that another attempt may not meet.
type transientError struct {
	error
	wait       time.Duration // that the server asked for
	progressed bool          // the attempt got further than any before it
}

func (e transientError) Unwrap() error { return e.error }

// retry repeats attempt, with growing waits, while it fails in a transient way.
func (c *Client) retry(ctx context.Context, what string, attempt func() error) error {
	for failures := 0; ; {
		err := attempt()
		failure, transient := errors.AsType[transientError](err)
		if !transient {
			return err
		}
		if failure.progressed {
			failures = 0
		}
		if failures++; failures >= c.Attempts || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
		backoff := c.Backoff << min(failures-1, 16)
		wait := max(min(backoff+rand.N(backoff/4+1), maxBackoff), min(failure.wait, maxWait))
		c.notice("%s: %v; trying again in %v", what, err, wait.Round(100*time.Millisecond))
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// send asks for a file of the repository, from offset on.
func (r *repository) send(ctx context.Context, method, revision, name string, offset int64) (*http.Response, error) {
	escaped := strings.ReplaceAll(url.PathEscape(name), "%2F", "/")
	path := r.name + "/resolve/" + url.PathEscape(revision) + "/" + escaped
	if r.dataset {
		path = "datasets/" + path
	}
	return r.request(ctx, method, path, offset)
}

// request returns a success, or a redirect that describes a file. Reading its body fails if the server stalls.
func (r *repository) request(ctx context.Context, method, path string, offset int64) (*http.Response, error) {
	request, err := http.NewRequest(method, strings.TrimRight(r.Endpoint, "/")+"/"+path, nil)
	if err != nil || request.URL.Host == "" || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return nil, errors.New("HF_ENDPOINT is not an address that starts with https:// or http://")
	}
	request.Header.Set("User-Agent", "slate")
	request.Header.Set("Accept-Encoding", "identity") // sizes and ranges are those of the file itself
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	if strings.ContainsFunc(r.Token, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return nil, errors.New("the token has a character that no token has: check HF_TOKEN")
	}
	if r.Token != "" {
		request.Header.Set("Authorization", "Bearer "+r.Token)
	}
	watch := newWatchdog(ctx, r.Stall)
	response, err := (&http.Client{CheckRedirect: checkRedirect}).Do(request.WithContext(watch.ctx))
	if err != nil {
		defer watch.stop()
		return nil, watch.explain(err)
	}
	watch.body, response.Body = response.Body, watch
	if err := statusError(response); err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return response, nil
}

// checkRedirect drops the token for good once a redirect leaves the first origin. net/http
// alone would keep it for a subdomain, another port, or a step down to plain HTTP.
func checkRedirect(next *http.Request, earlier []*http.Request) error {
	if len(earlier) > maxRedirects {
		return errors.New("too many redirects")
	}
	if next.Method == http.MethodHead && describesLinkedFile(next.Response.Header) {
		return http.ErrUseLastResponse
	}
	for _, request := range earlier {
		if request.URL.Scheme != next.URL.Scheme || !strings.EqualFold(request.URL.Host, next.URL.Host) {
			next.Header.Del("Authorization")
		}
	}
	next.Header.Del("Referer")
	return nil
}

// describesLinkedFile reports whether a redirect to the hub's storage tells all about the file.
func describesLinkedFile(h http.Header) bool {
	return h.Get("X-Linked-Etag") != "" && h.Get("X-Linked-Size") != ""
}

// A remoteFile is what the hub says of a file.
type remoteFile struct {
	name, commit, etag string
	size               int64 // or unknownSize
}

// unknownSize is that of a file whose length a mirror or a proxy does not tell.
const unknownSize = -1

func (f *remoteFile) mayHave(bytes int64) bool { return f.size == unknownSize || f.size == bytes }

func (r *repository) describe(ctx context.Context, revision, name string) (remoteFile, error) {
	file := remoteFile{name: name}
	err := r.retry(ctx, name, func() error {
		response, err := r.send(ctx, http.MethodHead, revision, name, 0)
		if err != nil {
			return err
		}
		_ = response.Body.Close()
		etag := cmp.Or(firstHeader(response, "X-Linked-Etag"), response.Header.Get("Etag"))
		file.etag = strings.Trim(strings.TrimPrefix(etag, "W/"), `"`)
		file.commit = firstHeader(response, "X-Repo-Commit")
		size := cmp.Or(firstHeader(response, "X-Linked-Size"), response.Header.Get("Content-Length"))
		if file.size = unknownSize; size != "" {
			var bytes uint64
			bytes, err = strconv.ParseUint(size, 10, 62)
			file.size = int64(bytes)
		}
		if err != nil || !etagPattern.MatchString(file.etag) {
			return fmt.Errorf("the server gave the etag %.80q and the size %.20q: check that HF_ENDPOINT is a Hugging Face hub", etag, size)
		}
		return nil
	})
	return file, err
}

// firstHeader returns a header from the earliest response in a chain of redirects that has it.
func firstHeader(response *http.Response, key string) (value string) {
	for ; response != nil; response = response.Request.Response {
		value = cmp.Or(response.Header.Get(key), value)
	}
	return value
}

// A watchdog cancels a request that stays silent for too long. It stands in for the body.
type watchdog struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	limit  time.Duration
	body   io.ReadCloser
}

func newWatchdog(ctx context.Context, limit time.Duration) *watchdog {
	w := &watchdog{limit: limit}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.timer = time.AfterFunc(limit, func() { w.cancel(fmt.Errorf("the server sent nothing for %v", limit)) })
	return w
}

func (w *watchdog) Read(p []byte) (int, error) {
	w.timer.Reset(w.limit)
	n, err := w.body.Read(p)
	w.timer.Stop() // a slow disk is not the server's fault
	if err != nil && !errors.Is(err, io.EOF) {
		err = w.explain(err)
	}
	return n, err
}

func (w *watchdog) Close() error {
	defer w.stop()
	return w.body.Close()
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

// explain marks a network error as transient, and drops its address, which may be signed.
func (w *watchdog) explain(err error) error {
	if withAddress, ok := errors.AsType[*url.Error](err); ok {
		err = withAddress.Err
	}
	return transientError{error: cmp.Or(context.Cause(w.ctx), err)}
}
