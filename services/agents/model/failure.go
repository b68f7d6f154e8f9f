package model

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/wire/errs"
)

// A Failure is a request that got no whole reply.
type Failure struct {
	Err *errs.Error
	// Retryable says that the same request may succeed later, and RetryAfter is how long the provider asked for.
	Retryable  bool
	RetryAfter time.Duration
	// Overflowed says that the prompt does not fit the model's window, and Final that no summary of its history would.
	Overflowed, Final bool
	// Rejected says that the server does not take something that the request has, such as an image.
	Rejected bool
}

func (f *Failure) Error() string { return f.Err.Message }
func (f *Failure) Unwrap() error { return f.Err }

// overflow matches the errors for a prompt that is too long, for which providers have no common code.
var overflow = regexp.MustCompile(`(?i)context[_ ](length|window|size)|prompt is too long|too many tokens|input token count.*exceeds`)

// noMedia matches the errors by which llama.cpp and Ollama refuse an image, with the status 500.
var noMedia = regexp.MustCompile(`(?i)image input|multimodal|mmproj`)

// Refused returns the failure that a status and an error's JSON stand for. The header may be nil.
func Refused(status int, header http.Header, body string) *Failure {
	said := cmp.Or(gjson.Get(body, "error.message").Str, gjson.Get(body, "0.error.message").Str, gjson.Get(body, "message").Str, body, http.StatusText(status))
	f := &Failure{Err: errs.CapabilityError.Errorf("the model's server answered %d: %s", status, said)}
	switch {
	case status == http.StatusTooManyRequests:
		f.Err.Code, f.Retryable = errs.LimitExceeded, !strings.Contains(body, "insufficient_quota")
	case status == http.StatusInternalServerError && noMedia.MatchString(body):
		f.Rejected = true
	case status >= http.StatusInternalServerError, status == http.StatusRequestTimeout, status == http.StatusConflict:
		f.Err.Code, f.Retryable = errs.Unavailable, true
	case status == http.StatusRequestEntityTooLarge, overflow.MatchString(body):
		f.Overflowed = true
	case status == http.StatusBadRequest, status == http.StatusNotFound, status == http.StatusUnsupportedMediaType, status == http.StatusUnprocessableEntity:
		f.Rejected = true
	}
	if seconds, err := strconv.ParseFloat(header.Get("Retry-After"), 32); err == nil {
		f.RetryAfter = time.Duration(min(seconds, time.Hour.Seconds()) * float64(time.Second))
	} else if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		f.RetryAfter = time.Until(at)
	}
	return f
}
