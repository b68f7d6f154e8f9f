package client

import (
	"context"
	"errors"
	"time"

	"github.com/itx/itx/internal/wire/errs"
)

// An Error is a failure with a Code, a Message and Details, which are JSON. Every error that this package
// returns is one or wraps one. A provider makes one with a code's Errorf: NotFound.Errorf("no order %d", id).
type Error = errs.Error

// A Code is the kind of an error. Programs tell errors apart by it, never by the message.
type Code = errs.Code

// The codes.
const (
	NotFound        = errs.NotFound
	Forbidden       = errs.Forbidden
	BadRequest      = errs.BadRequest
	Conflict        = errs.Conflict
	Unavailable     = errs.Unavailable
	LimitExceeded   = errs.LimitExceeded
	Timeout         = errs.Timeout
	CapabilityError = errs.CapabilityError
	Unauthenticated = errs.Unauthenticated
	Internal        = errs.Internal
)

// CodeOf returns the code of an error, or "" for nil.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	return errs.From(err).Code
}

// ReasonOf returns the detail "reason" of an error, which says for instance why egress refused a request.
func ReasonOf(err error) string { return string(errs.ReasonOf(err)) }

// withCode returns err with its code. If ctx has ended, the error also is ctx's, for errors.Is.
func withCode(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 {
		return &interrupted{errs.From(context.DeadlineExceeded), context.DeadlineExceeded} // The server's timer may fire before ctx's.
	}
	switch {
	case ctx.Err() == nil:
		return errs.From(err)
	case errors.Is(context.Cause(ctx), ErrClosed):
		return ErrClosed
	}
	return &interrupted{errs.From(ctx.Err()), ctx.Err()}
}

type interrupted struct {
	coded *Error
	cause error
}

func (e *interrupted) Error() string   { return e.coded.Message }
func (e *interrupted) Unwrap() []error { return []error{e.coded, e.cause} }

// providerError returns a provider's error as its caller sees it: with its own text, and the code that it wraps.
func providerError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return &Error{Code: e.Code, Message: err.Error(), Details: e.Details}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return Timeout.Errorf("%v", err)
	}
	return CapabilityError.Errorf("%v", err)
}
