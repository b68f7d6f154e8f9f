package calls

import (
	"context"
	"slices"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/live"
)

// toProvider returns ctx for a call that stored code or a live provider answers. A request's envelope gains its
// hop, by which [forwardedFor] knows it.
func toProvider(ctx context.Context, c *dispatch.Call, route *dispatch.Route) context.Context {
	if !isFetch(c.Path) {
		return ctx
	}
	return dispatch.WithHop(ctx, c, route)
}

// forwardedFor returns the asker of a request that a member's shadow of fetch makes in order to answer another, or
// nil for any other call. So the request is held by default as the first would have been, and names who asked.
// The asker has no grant, which tells it from a mount's, and its own asker is the shadow's caller.
func forwardedFor(shadow *itxv1.Grant, call live.Call) *itxv1.Envelope {
	if call.Cause == nil || auth.IsConfined(shadow) || !isFetch(call.Path) {
		return nil
	}
	cause := auth.From(call.Cause)
	isRequest := cause.GetAsker() != nil // A mount's own request has no hop.
	if hops := cause.GetHops(); len(hops) > 0 {
		isRequest = isFetch(hops[len(hops)-1].GetPath())
	}
	if !isRequest {
		return nil
	}
	return &itxv1.Envelope{Asker: cause}
}

// isFetch reports whether a path is that of a context's fetch, or of an ancestor's.
func isFetch(path []string) bool {
	at := slices.IndexFunc(path, func(segment string) bool { return segment != dispatch.Parent })
	return at >= 0 && at == len(path)-1 && path[at] == capability.Fetch
}
