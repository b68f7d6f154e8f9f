// Package model is how the agents service asks language models. Each provider's wire format is a package below.
package model

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/wire/errs"
)

// A Provider makes one streamed request, and never repeats it. It writes what arrives to the reply, and returns
// nil only if the model finished. It returns when ctx ends.
type Provider interface {
	Stream(ctx context.Context, request *Request, reply *Reply) error
}

// A Request is a prompt.
type Request struct {
	Model, System string
	Entries       []*agentsv1.Entry
	// WithTool offers the model [ToolName].
	WithTool bool
	// MaxTokens bounds the reply. Zero leaves it to the provider.
	MaxTokens int32
	// User is whom the provider is to attribute the request to.
	User string
}

// The roles of entries.
const (
	User      = "user"
	Assistant = "assistant"
	Tool      = "tool"
)

// A Binding is a provider as the operator declared it.
type Binding struct {
	Name     string
	Provider Provider
	// Model is asked for unless a request names another.
	Model         string
	ContextTokens int32
	// A stream fails if it is silent for IdleTimeout, or lasts longer than Timeout.
	IdleTimeout, Timeout time.Duration
	// Key is kept out of errors, in which a provider may quote it.
	Key string
}

// Ask makes a request. onDelta, which may be nil, gets each piece of the reply's text and of its calls' arguments.
// Unless ctx has ended, an error is a [*Failure].
func (b *Binding) Ask(ctx context.Context, request *Request, onDelta func(code bool, text string)) (*Reply, error) {
	timeout := func(format string, d time.Duration) error {
		return &Failure{Err: errs.Timeout.Errorf(format, d), Retryable: true}
	}
	bounded, cancel := context.WithTimeoutCause(ctx, b.Timeout, timeout("the model did not finish within %v", b.Timeout))
	defer cancel()
	bounded, stop := context.WithCancelCause(bounded)
	defer stop(nil)
	idle := time.AfterFunc(b.IdleTimeout, func() { stop(timeout("the model sent nothing for %v", b.IdleTimeout)) })
	defer idle.Stop()

	reply := &Reply{Usage: new(agentsv1.Usage), onDelta: onDelta, progress: func() { idle.Reset(b.IdleTimeout) }}
	err := b.Provider.Stream(bounded, request, reply)
	if err == nil {
		if reply.Usage.GetInputTokens() <= 0 { // Some servers count nothing, and a budget must still run out.
			reply.Usage.InputTokens, reply.Usage.OutputTokens = Tokens(len(request.System)+Size(request.Entries...)), Tokens(reply.size)
		}
		return reply, nil
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	failure, ok := errors.AsType[*Failure](cmp.Or(context.Cause(bounded), err))
	if !ok {
		failure = &Failure{Err: errs.Unavailable.Errorf("the model's server cannot be reached, or its stream broke: %v", err), Retryable: true}
	}
	message := failure.Err.Message
	if b.Key != "" {
		message = strings.ReplaceAll(message, b.Key, "[key]")
	}
	failure.Err = failure.Err.Code.Errorf("%.1000s", strings.ToValidUTF8(message, "?"))
	return nil, failure
}

// Size returns the bytes of text in entries.
func Size(entries ...*agentsv1.Entry) (size int) {
	for _, entry := range entries {
		size += len(entry.GetText()) + 16
		for _, call := range entry.GetCalls() {
			size += len(call.GetCode()) + len(call.GetArguments()) + 64
		}
	}
	return size
}

// BytesPerToken is low, so that an estimate errs towards more tokens.
const BytesPerToken = 3

// Tokens estimates the tokens in so many bytes.
func Tokens(bytes int) int64 { return int64(bytes/BytesPerToken) + 1 }

// A Failure is a request that got no whole reply.
type Failure struct {
	Err *errs.Error
	// Retryable says that the same request may succeed later, and RetryAfter is how long the provider asked for.
	Retryable  bool
	RetryAfter time.Duration
	// Overflowed says that the prompt does not fit the model's window.
	Overflowed bool
}

func (f *Failure) Error() string { return f.Err.Message }
func (f *Failure) Unwrap() error { return f.Err }

// overflow matches the errors for a prompt that is too long, for which providers have no common code.
var overflow = regexp.MustCompile(`(?i)context[_ ](length|window|size)|prompt is too long|too many tokens`)

// Refused returns the failure that a status and an error's JSON stand for. The header may be nil.
func Refused(status int, header http.Header, body string) *Failure {
	said := cmp.Or(gjson.Get(body, "error.message").Str, gjson.Get(body, "message").Str, body, http.StatusText(status))
	f := &Failure{Err: errs.CapabilityError.Errorf("the model's server answered %d: %s", status, said)}
	switch {
	case status == http.StatusTooManyRequests:
		f.Err.Code, f.Retryable = errs.LimitExceeded, !strings.Contains(body, "insufficient_quota")
	case status >= http.StatusInternalServerError, status == http.StatusRequestTimeout, status == http.StatusConflict:
		f.Err.Code, f.Retryable = errs.Unavailable, true
	case status == http.StatusRequestEntityTooLarge, overflow.MatchString(body):
		f.Overflowed = true
	}
	if seconds, err := strconv.ParseFloat(header.Get("Retry-After"), 32); err == nil {
		f.RetryAfter = time.Duration(min(seconds, time.Hour.Seconds()) * float64(time.Second))
	} else if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		f.RetryAfter = time.Until(at)
	}
	return f
}
