package hub

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

// An explanation is an error with the server's own words for it.
type explanation struct {
	error
	answer string
}

func (e explanation) Error() string { return fmt.Sprintf("%v (%s)", e.error, e.answer) }
func (e explanation) Unwrap() error { return e.error }

// reword returns an error with another text, and with the explanation of cause if that has one.
func reword(cause error, text string) error {
	if e, ok := errors.AsType[explanation](cause); ok {
		return explanation{errors.New(text), e.answer}
	}
	return errors.New(text)
}

// statusError says what a refusal means, and whether to try again.
func statusError(response *http.Response) error {
	status, code := response.StatusCode, response.Header.Get("X-Error-Code")
	answer := fmt.Sprintf("%s answered %d %s", response.Request.URL.Host, status, http.StatusText(status))
	message := response.Header.Get("X-Error-Message")
	if message != "" {
		answer += fmt.Sprintf(": %.300q", message)
	}
	explained := func(err error) error {
		if message == "" {
			return err
		}
		return explanation{err, answer}
	}
	switch {
	case status < 400:
		return nil
	case code == "GatedRepo":
		return fmt.Errorf("it is gated (%s): accept its terms on the hub, and set HF_TOKEN to a token of that account", answer)
	case code == "RevisionNotFound":
		return explained(errNoRevision)
	case code == "EntryNotFound":
		return errNeverInCommit
	case code == "RepoNotFound" || status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("it is not a folder, and was not found on the hub (%s): check the spelling, and HF_TOKEN if it is private", answer)
	case status == http.StatusNotFound:
		return explained(errNoFile)
	case status == http.StatusRequestedRangeNotSatisfiable:
		return errBadRange
	case status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		return transientError{error: errors.New(answer), wait: askedWait(response)}
	}
	return errors.New(answer)
}

// spentQuota matches a RateLimit header, such as "resolvers";r=0;t=55, that leaves no request for that many seconds.
var spentQuota = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)

// askedWait returns how long the server wants to be left alone.
func askedWait(response *http.Response) time.Duration {
	seconds := func(text string) time.Duration {
		n, _ := strconv.ParseUint(text, 10, 16) // 0 if it is no number, and the largest if it is too large
		return time.Duration(n) * time.Second
	}
	if quota := spentQuota.FindStringSubmatch(response.Header.Get("RateLimit")); quota != nil {
		return seconds(quota[1]) + time.Second // the header rounds down
	}
	after := response.Header.Get("Retry-After")
	if date, err := http.ParseTime(after); err == nil {
		return time.Until(date)
	}
	return seconds(after)
}
