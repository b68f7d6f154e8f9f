package live

import (
	"context"

	"github.com/tidwall/gjson"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/text/weburl"
)

// causeOf returns the context of the call that the client is answering by one of its own, or nil. Cap'n Web cannot
// say which that is, so a request is taken to answer one that the client was given for the same URL or origin.
func (c *client) causeOf(call *registryv1.Call) context.Context {
	path := call.GetPath()
	if call.GetCause() != 0 || len(path) == 0 || path[len(path)-1] != "fetch" {
		return c.peer.Cause(call.GetCause())
	}
	address, origin := requested(call)
	if origin == "" {
		return nil
	}
	return c.peer.LikeliestCause(func(given *registryv1.Call) int {
		switch givenAddress, givenOrigin := requested(given); {
		case givenAddress == address:
			return 2
		case givenOrigin == origin:
			return 1
		}
		return 0
	})
}

// requested returns the URL and the origin of a call's first argument, if that is a request or a URL.
func requested(call *registryv1.Call) (address, origin string) {
	address = gjson.Get(call.GetArgs(), "0.url").Str // It reads no further, since a body may follow.
	if address == "" {
		address = gjson.Get(call.GetArgs(), "0").Str
	}
	u, err := weburl.Parse(address)
	if err != nil {
		return "", ""
	}
	return u.String(), weburl.Origin(u)
}
