package fetch

import (
	"context"
	"io"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/errs"
)

// MaxHeldBytes bounds the body or the arguments of a held call, and what is journaled of its outcome.
const MaxHeldBytes = 1 << 20

// CannotHold is the reason of the error for a call that needs approval and cannot wait for it.
const CannotHold errs.Reason = "cannot-hold"

// TooLargeToHold returns the error for a part of a call that is over [MaxHeldBytes], such as "body is".
func TooLargeToHold(what string) error {
	return errs.LimitExceeded.Errorf("the call must wait for approval, and its %s over the limit of %d MiB for that", what, MaxHeldBytes>>20).Because(CannotHold)
}

// Held is a request that a rule holds, with its whole body and with its placeholders unresolved.
type Held struct {
	Rule    *egressv1.Rule
	Call    *egressv1.Call
	Options *egressv1.FetchOptions
}

func hold(h *hop, rule *egressv1.Rule) (*Held, error) {
	if h.websocket {
		return nil, errs.Forbidden.Errorf("the rule %q holds this request, and a WebSocket cannot wait for approval", rule.GetKey()).Because(CannotHold)
	}
	body, options := h.body, proto.CloneOf(h.options)
	if h.upload != nil {
		var err error
		body, err = io.ReadAll(io.LimitReader(h.upload, MaxHeldBytes+1))
		if err != nil {
			return nil, shard.Unmoved(err)
		}
		options.LiteralBody = true
	}
	if len(body) > MaxHeldBytes {
		return nil, TooLargeToHold("body is")
	}
	call := &egressv1.Call{Method: h.method, Url: h.shown, Secrets: h.secretPaths()}
	for _, header := range h.headers {
		call.Headers = append(call.Headers, &egressv1.Header{Name: header[0], Value: header[1]})
	}
	if utf8.Valid(body) {
		call.Body = string(body)
	} else {
		call.BodyBase64 = body
	}
	return &Held{rule, call, options}, nil
}

// DoApproved is [Client.Do] for a request that was [Held] and then approved. It is never sent twice on a
// broken connection. A rule can still deny it, or hold one of its redirects.
func (c Client) DoApproved(ctx context.Context, caller *itxv1.Envelope, call *egressv1.Call, options *egressv1.FetchOptions) (Result, error) {
	r := &Request{method: call.GetMethod(), url: call.GetUrl(), body: append([]byte(call.GetBody()), call.GetBodyBase64()...), options: options}
	for _, header := range call.GetHeaders() {
		r.headers = append(r.headers, [2]string{header.GetName(), header.GetValue()})
	}
	return c.do(ctx, caller, r, call)
}
