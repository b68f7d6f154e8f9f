package client

import (
	"context"
	"strings"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/value"
)

type (
	// A Description is what a context offers.
	Description = registryv1.DescribeResponse
	// An Entry is one capability of a description.
	Entry = registryv1.Entry
	// A Log is one line of a script's console.
	Log = registryv1.Log
	// A RunState is what a context's journal says of a run.
	RunState = registryv1.GetRunResponse
)

// A Handle is a context, as the client's token may use it.
type Handle struct {
	client *Client
	ref    string
}

// Context returns the handle of "global", a project's id or slug, or a context's id. It sends nothing.
func (c *Client) Context(ref string) Handle { return Handle{client: c, ref: ref} }

// Self returns the handle of the token's own context.
func (c *Client) Self() Handle { return c.Context("self") }

// Ref returns the ref that the handle was made with.
func (h Handle) Ref() string { return h.ref }

// At returns the capability at a path.
func (h Handle) At(path ...string) Capability {
	return Capability{client: h.client, ref: h.ref}.At(path...)
}

// Invoke calls the capability at a dotted name, as [Capability.Call] does.
func (h Handle) Invoke(ctx context.Context, name string, args ...any) (Value, error) {
	return Capability{client: h.client, ref: h.ref, path: strings.Split(name, ".")}.Call(ctx, args...)
}

// Parent returns the capabilities of the context's parent. A shadow calls what it hides through it.
func (h Handle) Parent() Capability { return h.At("parent") }

// Describe returns all that the context offers, own entries first.
func (h Handle) Describe(ctx context.Context) (*Description, error) {
	all, err := h.DescribePage(ctx, "", 0)
	for err == nil && all.GetNext() != "" {
		var page *Description
		page, err = h.DescribePage(ctx, all.GetNext(), 0)
		all.Capabilities, all.Next, all.Warnings = append(all.Capabilities, page.GetCapabilities()...), page.GetNext(), page.GetWarnings()
	}
	return all, err
}

// DescribePage returns a page of a description, with at most limit capabilities unless that is zero. after is "", or the
// Next of the page before.
func (h Handle) DescribePage(ctx context.Context, after string, limit int32) (*Description, error) {
	return repeat(ctx, h.client.registry.Describe, &registryv1.DescribeRequest{Ref: h.ref, After: after, Limit: limit})
}

// Revoke removes the context's own entry at a dotted name, whoever provided it.
func (h Handle) Revoke(ctx context.Context, name string) error {
	_, err := once(ctx, h.client.registry.RevokeCapability, &registryv1.RevokeCapabilityRequest{Ref: h.ref, Name: name})
	return err
}

// Child describes a new context.
type Child struct {
	// Name names it among its siblings. A repeated name returns the same context.
	Name string
	// IdleTTL is how long it may be idle before it expires with its data: by default 7 days if it has no
	// name, and for ever if it has one.
	IdleTTL time.Duration
}

// Extend makes a child context that inherits every capability.
func (h Handle) Extend(ctx context.Context, child Child) (Handle, error) {
	reply, err := once(ctx, h.client.registry.Extend, &registryv1.ExtendRequest{Ref: h.ref, Name: child.Name, IdleTtlMs: millis(child.IdleTTL)})
	return h.client.Context(reply.GetContext().GetId()), err
}

// Narrow makes a child context that inherits only the given paths.
func (h Handle) Narrow(ctx context.Context, child Child, allow ...[]string) (Handle, error) {
	request := &registryv1.NarrowRequest{Ref: h.ref, Name: child.Name, IdleTtlMs: millis(child.IdleTTL), Allow: pathsOf(allow)}
	reply, err := once(ctx, h.client.registry.Narrow, request)
	return h.client.Context(reply.GetContext().GetId()), err
}

// A Script is code to run in the sandbox.
type Script struct {
	// Code is `async (itx) => …` in TypeScript or JavaScript, or a module with that as its default export.
	Code string
	// Vars is encoded as a JSON object, which the script finds as the global `vars`.
	Vars any
	// Timeout bounds its wall time. The default is 30 seconds.
	Timeout time.Duration
	// Enqueued returns once the run is journaled. [Handle.GetRun] has its outcome.
	Enqueued bool
	// Filename is what errors call the source.
	Filename string
	// Key names the run in its context. Running with the same key again starts nothing, and gives that run's outcome.
	Key string
}

// A Run is the outcome of a script.
type Run struct {
	ExecutionID string
	Result      Value
	Logs        []*Log
}

// Run runs a script against the context. The error of one that fails has the details "executionId" and "logs".
func (h Handle) Run(ctx context.Context, script Script) (Run, error) {
	vars, err := plainJSON(script.Vars)
	if err != nil {
		return Run{}, err
	}
	reply, err := once(ctx, h.client.registry.Run, &registryv1.RunRequest{
		Ref: h.ref, Code: script.Code, Vars: vars, TimeoutMs: millis(script.Timeout), Enqueued: script.Enqueued, Filename: script.Filename, Key: script.Key,
	})
	return Run{reply.GetExecutionId(), Value{value.Value(reply.GetResult()), h.client}, reply.GetLogs()}, err
}

// Eval runs a script with vars, which may be nil, and decodes its result as a T.
func Eval[T any](ctx context.Context, h Handle, code string, vars any) (T, error) {
	run, err := h.Run(ctx, Script{Code: code, Vars: vars})
	return decoded[T](run.Result, err)
}

// GetRun returns what the context's journal says of a run.
func (h Handle) GetRun(ctx context.Context, executionID string) (*RunState, error) {
	return repeat(ctx, h.client.registry.GetRun, &registryv1.GetRunRequest{Ref: h.ref, ExecutionId: executionID})
}
