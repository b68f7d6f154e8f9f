// Package limits has the size and depth limits that more than one package enforces. docs/limits.md lists them
// for users. A limit that only one package enforces is declared there.
package limits

import "github.com/itx/itx/internal/wire/errs"

// Sizes, in bytes.
const (
	// MessageBytes bounds a request or a reply at any door, and a Cap'n Web message.
	// The capnweb npm package has the same limit, which sdk/typescript/src/link.js repeats.
	MessageBytes = 32 << 20
	// ValueBytes bounds a script's result, its vars, and the arguments of one of its calls.
	ValueBytes = 16 << 20
	// WholeBodyBytes bounds an HTTP body that is passed inside a value because it cannot be streamed.
	WholeBodyBytes = 16 << 20
	// MountReplyBytes bounds a reply from a mounted API or MCP server.
	MountReplyBytes = 16 << 20
)

// ErrRequestTooLarge is the error of a request of more than [MessageBytes].
var ErrRequestTooLarge error = errs.LimitExceeded.Errorf("the request is over the limit of %d MiB; send it in parts", MessageBytes>>20)

// Depths, in nested arrays and objects.
const (
	// JSONDepth bounds plain JSON that is stored, such as an event's payload. It leaves room under a
	// reader's own limit for the reply that wraps the JSON.
	JSONDepth = 500
	// CapnWebDepth bounds a value in a Cap'n Web message.
	// It is the limit of the capnweb npm package, which sdk/typescript/src/values.js repeats.
	CapnWebDepth = 256
)
