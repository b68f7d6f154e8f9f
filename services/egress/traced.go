package egress

import (
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/internal/wire/value"
)

// A tracedFetch is a confined token's own call of Fetch. The registry records it before it goes, as it does a call of
// the capability. The trace has the request's head, the first part of its body, each hop and the response's status.
type tracedFetch struct {
	egressv1.EgressService_FetchServer
	authority registryv1.AuthorityServiceClient
	trace     *rpc.Trace
}

func (f *tracedFetch) Recv() (*egressv1.FetchRequest, error) {
	head, err := f.EgressService_FetchServer.Recv()
	if err != nil || f.trace != nil {
		return head, err
	}
	caller, request := auth.From(f.Context()), value.Request{Method: head.GetMethod(), URL: head.GetUrl(), Headers: [][2]string{}}
	for _, header := range head.GetHeaders() {
		request.Headers = append(request.Headers, [2]string{header.GetName(), header.GetValue()})
	}
	if len(head.GetBody()) > 0 {
		request.Body = value.OfBody(head.GetBody())
	}
	f.trace, err = rpc.BeginTrace(f.Context(), f.authority, &registryv1.TraceCallRequest{
		Grant: caller.GetGrant(), Context: caller.GetOrigin().GetContext(), Path: []string{"fetch"}, Argument: string(request.Value()),
	})
	if err != nil {
		return nil, err
	}
	return head, nil
}

// Send keeps what is for the trace, and sends the rest.
func (f *tracedFetch) Send(part *egressv1.FetchResponse) error {
	hops := part.GetRequests()
	for _, hop := range hops {
		f.trace.Outcome.Requests = append(f.trace.Outcome.Requests, &registryv1.TracedRequest{Method: hop.GetMethod(), Url: hop.GetUrl(), Status: hop.GetStatus(), Secrets: hop.GetSecrets()})
	}
	if part.GetStatus() != 0 {
		f.trace.Outcome.Result = string(value.Of(map[string]int32{"status": part.GetStatus()}))
	} else if len(hops) > 0 && part.GetApprovalId() == "" {
		return nil
	}
	return f.EgressService_FetchServer.Send(part)
}
