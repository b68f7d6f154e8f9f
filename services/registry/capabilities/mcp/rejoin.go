package mcp

import (
	"bytes"
	"context"
	"net/http"
	"sync/atomic"

	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/mcpclient"
	"github.com/itx/itx/services/registry/capabilities/upstream"
	"github.com/itx/itx/services/registry/capability"
)

// Rejoins implements [capability.Rejoiner].
func (mounts) Rejoins() {}

// rejoining returns the client of a call. A durable run's sends the same requests each time that the call is made, so
// egress finds the approval of one that was held.
func rejoining(ctx context.Context, slot *mcpclient.Slot, send mcpclient.HTTP) (_ mcpclient.Client, done func(), _ error) {
	client, done := mcpclient.Client{Slot: slot, Transport: send, Key: auth.From(ctx).GetCallKey()}, func() {}
	if client.Key == "" {
		return client, done, nil
	}
	var asked atomic.Pointer[[]byte] // the held question, until it has been sent again
	if held := capability.HeldRequest(ctx); held != nil {
		switch body, _ := held.Body.Bytes(); { // Without a body, it is neither.
		case mcpclient.Greets(body):
			client.Slot, done = slot.Apart("", "")
		case mcpclient.Asks(body):
			asked.Store(&body)
			client.Slot, done = slot.Apart(upstream.Header(held.Headers, "mcp-protocol-version"), upstream.Header(held.Headers, "mcp-session-id"))
		default:
			return client, nil, capability.ErrOutcomeUnknown
		}
	}
	client.Transport = mcpclient.HTTP(func(ctx context.Context, method string, headers [][2]string, body []byte) (*http.Response, error) {
		asks, held := mcpclient.Asks(body), asked.Swap(nil)
		if held != nil && !bytes.Equal(*held, body) {
			asked.Store(held)
			return nil, capability.ErrOutcomeUnknown // The mount has changed.
		}
		if err := capability.Sending(ctx, asks || mcpclient.Greets(body), asks && held == nil); err != nil {
			return nil, err
		}
		return send(ctx, method, headers, body)
	})
	return client, done, nil
}
