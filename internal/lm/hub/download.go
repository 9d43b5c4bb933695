package hub

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"strings"
)

var (
	errBadRange = errors.New("the server did not resume where it was asked to")
	errCorrupt  = errors.New("what arrived does not have the size and hash that the hub gave")
)

// A transfer fills the partial copy of one file.
type transfer struct {
	*repository
	file     remoteFile
	partial  *os.File
	done     int64
	furthest int64
}

// download makes blob, whole and verified. The caller holds its lock. An interrupted download
// stays beside it, for the next one to continue.
func (r *repository) download(ctx context.Context, file remoteFile, blob string) error {
	partial, err := os.OpenFile(blob+".incomplete", os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	t := &transfer{repository: r, file: file, partial: partial}
	if err := cmp.Or(t.run(ctx), partial.Sync(), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), blob)
}

func (t *transfer) run(ctx context.Context) (err error) {
	if t.done, err = t.partial.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	// One bad copy may be bad luck, or a damaged partial file. Two are the server's doing.
	for range 2 {
		if err = t.retry(ctx, t.file.name, func() error { return t.attempt(ctx) }); err == nil {
			err = t.verify()
		}
		if !errors.Is(err, errCorrupt) && !errors.Is(err, errBadRange) {
			return err
		}
		if err := t.restart(); err != nil {
			return err
		}
	}
	return err
}

func (t *transfer) restart() error {
	t.done = 0
	return t.partial.Truncate(0)
}

func (t *transfer) attempt(ctx context.Context) error {
	if t.file.size != unknownSize && t.done >= t.file.size {
		return nil
	}
	response, err := t.send(ctx, http.MethodGet, t.commit, t.file.name, t.done)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusPartialContent {
		if err := t.restart(); err != nil {
			return err
		}
	} else if !strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", t.done)) {
		return errBadRange
	}
	if t.file.size == unknownSize && response.ContentLength >= 0 {
		t.file.size = t.done + response.ContentLength
	}
	var body io.Reader = response.Body
	if t.file.size != unknownSize {
		body = io.LimitReader(body, t.file.size-t.done+1) // one byte too many shows a file longer than it was said to be
	}
	_, err = io.CopyBuffer(t, body, make([]byte, 256<<10))
	if err == nil && t.done < t.file.size {
		err = transientError{error: io.ErrUnexpectedEOF}
	}
	if failure, ok := errors.AsType[transientError](err); ok {
		failure.progressed = t.done > t.furthest
		t.furthest = max(t.furthest, t.done)
		return failure
	}
	return err
}

func (t *transfer) Write(p []byte) (int, error) {
	n, err := t.partial.WriteAt(p, t.done)
	t.done += int64(n)
	if done := t.done; t.Progress != nil {
		if t.file.size != unknownSize {
			done = min(done, t.file.size)
		}
		t.Progress(Progress{File: t.file.name, Done: done, Total: t.file.size})
	}
	return n, err
}

// verify checks the copy against its etag: the SHA-256 of a large file, or Git's hash of a
// small one. Under any other etag, as a plain mirror may give, only the size can be checked.
func (t *transfer) verify() error {
	if !t.file.mayHave(t.done) {
		return errCorrupt
	}
	var digest hash.Hash
	want, err := hex.DecodeString(t.file.etag)
	switch {
	case err == nil && len(want) == sha256.Size:
		digest = sha256.New()
	case err == nil && len(want) == sha1.Size:
		digest = sha1.New()
		fmt.Fprintf(digest, "blob %d\x00", t.done)
	default:
		return nil
	}
	if _, err := io.Copy(digest, io.NewSectionReader(t.partial, 0, t.done)); err != nil {
		return err
	}
	if string(digest.Sum(nil)) != string(want) {
		return errCorrupt
	}
	return nil
}
