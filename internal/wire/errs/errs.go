// Package errs defines the errors that callers of itx see, and maps them to gRPC and HTTP.
//
// An [Error] is safe to show: its message names the thing and the remedy. Any other error is internal,
// and [From] replaces its text.
package errs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A Code is the kind of an error. Programs tell errors apart by it, never by the message.
type Code string

// The codes.
const (
	NotFound        Code = "NOT_FOUND"
	Forbidden       Code = "FORBIDDEN"
	BadRequest      Code = "BAD_REQUEST"
	Conflict        Code = "CONFLICT"
	Unavailable     Code = "UNAVAILABLE"
	LimitExceeded   Code = "LIMIT_EXCEEDED"
	Timeout         Code = "TIMEOUT"
	CapabilityError Code = "CAPABILITY_ERROR"
	Unauthenticated Code = "UNAUTHENTICATED"
	Internal        Code = "INTERNAL"
)

var transport = map[Code]struct {
	grpc codes.Code
	http int
}{
	NotFound:        {codes.NotFound, http.StatusNotFound},
	Forbidden:       {codes.PermissionDenied, http.StatusForbidden},
	BadRequest:      {codes.InvalidArgument, http.StatusBadRequest},
	Conflict:        {codes.Aborted, http.StatusConflict},
	Unavailable:     {codes.Unavailable, http.StatusServiceUnavailable},
	LimitExceeded:   {codes.ResourceExhausted, http.StatusTooManyRequests},
	Timeout:         {codes.DeadlineExceeded, http.StatusGatewayTimeout},
	CapabilityError: {codes.FailedPrecondition, http.StatusUnprocessableEntity},
	Unauthenticated: {codes.Unauthenticated, http.StatusUnauthorized},
	Internal:        {codes.Internal, http.StatusInternalServerError},
}

// Known reports whether c is one of the codes.
func (c Code) Known() bool {
	_, ok := transport[c]
	return ok
}

// HTTPStatus returns the status of a reply that carries c.
func (c Code) HTTPStatus() int { return transport[c].http }

// Errorf returns an error with the code c.
func (c Code) Errorf(format string, args ...any) *Error {
	return &Error{Code: c, Message: fmt.Sprintf(format, args...)}
}

// An Error is a failure as a caller sees it. It is immutable.
type Error struct {
	Code    Code                      `json:"code"`
	Message string                    `json:"message"`
	Details map[string]jsontext.Value `json:"details,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// With returns a copy of e with one more detail.
func (e *Error) With(key string, detail any) *Error {
	text, err := json.Marshal(detail, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return e
	}
	details := map[string]jsontext.Value{}
	maps.Copy(details, e.Details)
	details[key] = text
	return &Error{Code: e.Code, Message: e.Message, Details: details}
}

// Parse reads what [Error.JSON] wrote.
func Parse(text string) *Error {
	e := new(Error)
	if err := json.Unmarshal([]byte(text), e, jsontext.AllowInvalidUTF8(true)); err != nil || !e.Code.Known() {
		return Internal.Errorf("a reply that is not an error of itx: %.200s", text)
	}
	return e
}

// Prefixf returns a copy of e with a place, such as a field's name, in front of its message.
func (e *Error) Prefixf(format string, args ...any) *Error {
	return &Error{Code: e.Code, Message: fmt.Sprintf(format, args...) + ": " + e.Message, Details: e.Details}
}

// JSON returns e as {"code", "message", "details"}.
func (e *Error) JSON() []byte {
	text, err := json.Marshal(e, jsontext.AllowInvalidUTF8(true), json.Deterministic(true))
	if err != nil {
		return (&Error{Code: e.Code, Message: e.Message}).JSON()
	}
	return text
}

const statusDomain = "itx"

// GRPCStatus returns e as a status. The code is also the reason of an ErrorInfo, whose metadata holds
// each detail as JSON text.
func (e *Error) GRPCStatus() *status.Status {
	info := &errdetails.ErrorInfo{Domain: statusDomain, Reason: string(e.Code), Metadata: map[string]string{}}
	for key, detail := range e.Details {
		info.Metadata[key] = string(detail)
	}
	plain := status.New(transport[e.Code].grpc, strings.ToValidUTF8(e.Message, "\uFFFD"))
	if detailed, err := plain.WithDetails(info); err == nil {
		return detailed
	}
	return plain
}

// From returns err as a caller may see it, or nil if err is nil.
func From(err error) *Error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return Timeout.Errorf("the call ran past its deadline")
	}
	if errors.Is(err, context.Canceled) {
		return Unavailable.Errorf("the call was cancelled")
	}
	if st, ok := status.FromError(err); ok {
		return fromStatus(st)
	}
	return Internal.Errorf("internal error; the server's log has the cause")
}

func fromStatus(st *status.Status) *Error {
	e := &Error{Code: Internal, Message: st.Message()}
	for code, mapped := range transport {
		if mapped.grpc == st.Code() {
			e.Code = code
		}
	}
	switch st.Code() {
	case codes.Canceled:
		e.Code = Unavailable
	case codes.Unimplemented:
		e.Code = NotFound
	}
	for _, detail := range st.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.GetDomain() == statusDomain {
			for key, text := range info.GetMetadata() {
				e = e.With(key, jsontext.Value(text))
			}
		}
	}
	return e
}

// IsTransport reports whether err came from a gRPC connection, and not from the service behind it.
func IsTransport(err error) bool {
	_, ours := errors.AsType[*Error](err)
	st, ok := status.FromError(err)
	return !ours && ok && st.Code() == codes.Unavailable && len(st.Details()) == 0
}

// Is reports whether a caller would see err with the given code.
func Is(err error, code Code) bool { return err != nil && From(err).Code == code }

// IsTransient reports whether err says only that a service could not answer, and not that it refused the request.
func IsTransient(err error) bool {
	return Is(err, Unavailable) || Is(err, Timeout) || Is(err, Internal)
}
