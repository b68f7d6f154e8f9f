package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/wire/errs"
)

// A Binding is a provider as the operator declared it.
type Binding struct {
	Name     string
	Provider Provider
	// Model is asked for unless a request names another.
	Model string
	// ContextTokens is the window of its models, unless FindWindow finds a smaller one.
	ContextTokens int32
	// FindWindow, if set, asks the server for a model's window. It returns zero if the server does not say.
	FindWindow func(ctx context.Context, model string) int64
	// A stream fails if it is silent for IdleTimeout, or lasts longer than Timeout.
	IdleTimeout, Timeout time.Duration
	// Key is kept out of errors, in which a provider may quote it.
	Key string
}

// Window returns how many tokens a model can take, given the number that is configured for it, or zero.
func (b *Binding) Window(ctx context.Context, model string, configured int32) int64 {
	window := int64(cmp.Or(configured, b.ContextTokens))
	if found := b.foundWindow(ctx, model); found > 0 {
		return min(window, found)
	}
	return window
}

func (b *Binding) foundWindow(ctx context.Context, model string) int64 {
	if b.FindWindow == nil {
		return 0
	}
	return b.FindWindow(ctx, model)
}

// ErrTooLong returns the failure of a prompt that cannot fit a window.
func ErrTooLong(tokens, window int64) *Failure {
	return &Failure{Overflowed: true, Err: errs.LimitExceeded.Errorf(
		"the prompt has about %d tokens, and the model's context window holds %d; send less, or give the model a larger window", tokens, window)}
}

// Ask makes a request. onDelta, which may be nil, gets each piece of the reply's text and of its calls' arguments.
// Unless ctx has ended, an error is a [*Failure]. With an error too there is a reply, which has what arrived and
// what the attempt has cost.
func (b *Binding) Ask(ctx context.Context, request *Request, onDelta func(code bool, text string)) (*Reply, error) {
	reply := &Reply{Usage: new(agentsv1.Usage), onDelta: onDelta}
	// Some local servers drop the start of a prompt that does not fit, and say nothing.
	if window, tokens := b.foundWindow(ctx, request.Model), Tokens(request.Size()); window > 0 && tokens > window {
		return reply, ErrTooLong(tokens, window)
	}
	timeout := func(format string, d time.Duration) error {
		return &Failure{Err: errs.Timeout.Errorf(format, d), Retryable: true}
	}
	bounded, cancel := context.WithTimeoutCause(ctx, b.Timeout, timeout("the model did not finish within %v", b.Timeout))
	defer cancel()
	bounded, stop := context.WithCancelCause(bounded)
	defer stop(nil)
	idle := time.AfterFunc(b.IdleTimeout, func() { stop(timeout("the model sent nothing for %v", b.IdleTimeout)) })
	defer idle.Stop()
	reply.alive = func() { idle.Reset(b.IdleTimeout) }

	err := b.Provider.Stream(bounded, request, reply)
	// Some servers count nothing, and none counts a reply that was abandoned, but a budget must still run out.
	if billed := err == nil || reply.size > 0 || bounded.Err() != nil; billed && reply.Usage.GetInputTokens() <= 0 {
		reply.Usage.InputTokens, reply.Usage.OutputTokens = Tokens(request.Size()), Tokens(reply.size)
	} else if billed && err != nil {
		reply.Usage.OutputTokens = max(reply.Usage.GetOutputTokens(), Tokens(reply.size))
	}
	switch {
	case err == nil:
		return reply, nil
	case ctx.Err() != nil:
		return reply, context.Cause(ctx)
	}
	return reply, b.failureOf(cmp.Or(context.Cause(bounded), err))
}

// failureOf returns an error as a failure that a tenant may see.
func (b *Binding) failureOf(err error) *Failure {
	failure, ok := errors.AsType[*Failure](err)
	if !ok {
		failure = &Failure{Err: errs.Unavailable.Errorf("the model's server cannot be reached, or its stream broke: %v", err), Retryable: true}
	}
	message := failure.Err.Message
	if b.Key != "" {
		message = strings.ReplaceAll(message, b.Key, "[key]")
	}
	failure.Err = failure.Err.Code.Errorf("%.1000s", strings.ToValidUTF8(message, "?"))
	return failure
}

// Check has the binding's own model make one tool call, and says what it found.
func (b *Binding) Check(ctx context.Context) (found string, _ error) {
	window := b.Window(ctx, b.Model, 0)
	request := &Request{Model: b.Model, WithTool: true, User: "doctor", Messages: []Message{
		{Role: User, Text: "Call the tool " + ToolName + " now. The code to run: async (itx) => 6 * 7"},
	}}
	reply, err := b.Ask(ctx, request, nil)
	if err != nil {
		return "", fmt.Errorf("%s: %w", b.Model, err)
	}
	if !slices.ContainsFunc(reply.Calls(), func(call *agentsv1.ToolCall) bool { return call.GetCode() != "" }) {
		return "", fmt.Errorf("%s answered %.80q and made no tool call, so it cannot drive an agent; the model and its server must both support tools", b.Model, reply.Text())
	}
	return fmt.Sprintf("%s made a tool call, and is used with a window of %d tokens", b.Model, window), nil
}
