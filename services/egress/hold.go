package egress

import (
	"context"
	"io"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/errs"
)

// maxHeldBytes bounds the body or the arguments of a held call, and what is journaled of its outcome.
const maxHeldBytes = 1 << 20

func tooLargeToHold(what string) error {
	return errs.LimitExceeded.Errorf("the call must wait for approval, and its %s over the limit of %d MiB for that", what, maxHeldBytes>>20).Because(reasonCannotHold)
}

// heldRequest returns the approval of a request that a rule holds, with all of its body.
func (x *exchange) heldRequest(held *stop) (*egressv1.ApprovalRecord, error) {
	if held.websocket {
		return nil, errs.Forbidden.Errorf("the rule %q holds this request, and a WebSocket cannot wait for approval", held.rule.GetKey()).Because(reasonCannotHold)
	}
	body, options := held.body, proto.CloneOf(held.options)
	if held.upload != nil {
		var err error
		if body, err = io.ReadAll(io.LimitReader(held.upload, maxHeldBytes+1)); err != nil {
			return nil, shard.Unmoved(err)
		}
		options.LiteralBody = true
	}
	if len(body) > maxHeldBytes {
		return nil, tooLargeToHold("body is")
	}
	call := &egressv1.Call{Method: held.method, Url: held.shown, Secrets: held.secretPaths()}
	for _, header := range held.headers {
		call.Headers = append(call.Headers, &egressv1.Header{Name: header[0], Value: header[1]})
	}
	if utf8.Valid(body) {
		call.Body = string(body)
	} else {
		call.BodyBase64 = body
	}
	record := newApproval(x.caller, call)
	record.Approval.Rule, record.Options = held.rule.GetKey(), options
	return record, nil
}

// requestOf undoes [exchange.heldRequest].
func requestOf(record *egressv1.ApprovalRecord) *request {
	call := record.GetApproval().GetCall()
	r := &request{method: call.GetMethod(), url: call.GetUrl(), body: append([]byte(call.GetBody()), call.GetBodyBase64()...), options: record.GetOptions()}
	for _, header := range call.GetHeaders() {
		r.headers = append(r.headers, [2]string{header.GetName(), header.GetValue()})
	}
	return r
}

// holds is the door of the registry's gates.
type holds struct {
	egressv1.UnsafeHoldServiceServer
	s *Service
}

func (h holds) Hold(request *egressv1.HoldRequest, stream egressv1.HoldService_HoldServer) error {
	if len(request.GetArgs()) > maxHeldBytes {
		return tooLargeToHold("arguments are")
	}
	if slices.Equal(request.GetPath(), []string{"secrets", "set"}) {
		return errs.Forbidden.Errorf("a gate holds secrets.set, whose material cannot be shown to an approver; revoke the gate, or call from a context above it").Because(reasonCannotHold)
	}
	record := newApproval(request.GetCaller(), &egressv1.Call{Context: request.GetContext(), Path: request.GetPath(), Args: request.GetArgs()})
	record.Approval.Gates, record.ProvisionId = request.GetGuardIds(), request.GetProvisionId()
	return h.s.holdAndWait(stream.Context(), record, request.GetTimeoutMs(), func(part *egressv1.AwaitResponse) error {
		return stream.Send(&egressv1.HoldResponse{ApprovalId: part.GetResponse().GetApprovalId(), Result: part.GetResult()})
	})
}

// holdAndWait journals an approval, sends its id, and then what comes of it.
func (s *Service) holdAndWait(ctx context.Context, record *egressv1.ApprovalRecord, timeoutMs int64, send sink) error {
	d, err := s.desk(ctx, record.GetCaller().GetOrigin().GetProject())
	if err != nil {
		return err
	}
	// The caller waits from before anyone can decide, so that it gets the response as it streams.
	w := s.waiters.add(record.GetApproval().GetId())
	defer s.waiters.remove(w)
	if err := d.request(ctx, record, timeoutMs); err != nil {
		return err
	}
	if err := send.approvalID(w.id); err != nil {
		return err
	}
	return s.wait(ctx, d, w, send)
}

func (h holds) Await(request *egressv1.AwaitRequest, stream egressv1.HoldService_AwaitServer) error {
	ctx := stream.Context()
	d, err := h.s.desk(ctx, request.GetNamespace())
	if err != nil {
		return err
	}
	w := h.s.waiters.add(request.GetApprovalId())
	defer h.s.waiters.remove(w)
	record, err := d.read(ctx, w.id)
	switch {
	case err != nil:
		return err
	case record == nil:
		return errs.NotFound.Errorf("there is no approval %q", w.id)
	case isSettled(record.GetApproval()) && !h.s.waiters.isReleasing(w):
		return h.s.pass(ctx, d.project, delivery{approval: record.GetApproval()}, stream.Send)
	}
	return h.s.wait(ctx, d, w, stream.Send)
}
