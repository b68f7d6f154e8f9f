// Package capability is the contract between the registry and its first-party capabilities.
//
// The kernel knows no capability by name. Each is a package under capabilities/, which is either an entry
// of the defaults or an entrypoint that platform code mounts.
package capability

import (
	"context"
	"io"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/schema"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/catalog"
)

// A Call is what a capability is asked. Who asks is in the context's envelope.
type Call struct {
	// Self is the handle of the entry that answers, as the caller spelled it.
	Self value.Handle
	// Path is the remainder after the entry's own path.
	Path []string
	Args []value.Value
	// Mount is set for an entrypoint.
	Mount *Mount
	// Catalog is set for an entrypoint that lists its members.
	Catalog *catalog.Catalog
	// Partly says that a guard covers only a part of the entry, so a result must not lend the whole by another way.
	Partly bool
	// Mounter, if it is set, takes a mount that the call makes, in place of the registry's own.
	Mounter Mounter

	// These are set only for the default [Fetch]. Approved says that a person has approved the request. Again, if set,
	// makes another from the same caller, past the same guards.
	Approved bool
	Again    func(ctx context.Context, args []value.Value) (value.Value, error)
}

// A Mount is an entrypoint as it was provided. The registry supplies it, never the caller.
type Mount struct {
	Props value.Value // plain JSON
	// Home is the context that has the entry, and Installer is whom the entry runs as.
	Home      *itxv1.Scope
	Installer *itxv1.Grant
	// Provided says that it is an entry or an outer parent, or is about to be. Its requests then need no `fetch` in
	// a context that its installer could widen. Basis is set once it is.
	Provided bool
	Basis    *itxv1.Basis
	// Check is for values that outlive the call, such as stubs. It returns NOT_FOUND once the entry is revoked or
	// replaced or its context is deleted, and another error if this replica can no longer tell.
	Check func(context.Context) error
	// SetCatalog replaces the entry's members, unless the entry has changed since the call found it.
	SetCatalog func(context.Context, *registryv1.Catalog) error
}

// A Capability answers calls, concurrently. It returns when ctx ends.
type Capability interface {
	Call(ctx context.Context, call Call) (value.Value, error)
}

// A Canonicalizer is a default whose operations have several spellings. Guards match the canonical one,
// whatever shadows the default.
type Canonicalizer interface {
	// Canonical returns the canonical spelling of the remainder of a call from origin. args is nil for the
	// path of a guard. navigates says that the call only returns the handle at that path.
	Canonical(origin *itxv1.Scope, path []string, args []value.Value) (canonical []string, navigates bool)
}

// An Inspector is a default that must see a call before any shadow of it does.
type Inspector interface {
	// Inspect returns the arguments that the shadow gets, or an error that refuses the call.
	Inspect(ctx context.Context, path []string, args []value.Value) ([]value.Value, error)
}

// A Validator is a default or an entrypoint that can tell, with no I/O, that a call would fail. No one is then asked to approve it.
type Validator interface {
	// Validate returns the error that Call would return for the call's path and arguments, if it can tell.
	Validate(ctx context.Context, call Call) error
}

// A Typed entrypoint knows what its members take, so that a gate's condition can be checked.
type Typed interface {
	// Argument returns the schema of the one argument of the member at the call's path. The zero ID allows anything.
	Argument(call Call) (schema.Table, schema.ID, error)
}

// A PropsChecker is an entrypoint that takes its props from a caller.
type PropsChecker interface {
	// CheckProps returns an error unless the caller may mount the entrypoint with these props.
	CheckProps(ctx context.Context, props value.Value) error
}

// A Relister is an entrypoint whose server may gain members after it was mounted.
type Relister interface {
	// Relist is called in place of Call when the call's path is no member. It gives any new members to
	// [Mount.SetCatalog], and reports whether there were some. An error is the call's, in place of NOT_FOUND.
	Relist(ctx context.Context, call Call) (grown bool, err error)
}

// A Deduplicator is an entrypoint that can send each call under an idempotency key made from the envelope's call key.
type Deduplicator interface {
	// Deduplicates reports whether a mount with these props does, so that a call may be made again for a day.
	Deduplicates(props value.Value) bool
}

// A Default is an entry of the context that every chain ends in.
type Default struct {
	Name         string
	Capability   Capability
	Instructions string
	// Binding, if set, answers in place of Capability.
	Binding *registryv1.EnvBinding
	// OwnerVerbs says that only an owner may shadow it.
	OwnerVerbs bool
	// ForApprovers says that an approver's token may call it.
	ForApprovers bool
	// Repeatable says that a call which returns shard.ErrMoved may be made again, at the project's next holder.
	Repeatable bool
	// Everywhere says that it answers even in a narrowed context, and in one that has an outer parent. Set it only if
	// it shows no more than `describe` does.
	Everywhere bool
	// Manages says that it sets a context up, so it answers an owner in a context that does not inherit it.
	Manages bool
	// Shareable says that a narrowing which lists [Name, "get", PATH] shares the data at that path with confined code.
	Shareable bool
}

// A Provision says how to list a mount.
type Provision struct {
	Name         string      `json:"name"`
	Path         []string    `json:"path"`
	Instructions string      `json:"instructions"`
	Types        string      `json:"types"`
	Meta         value.Value `json:"meta"`
	// Ask is [AskWrites] or [AskNever]. By default, a mount that lists its members has AskWrites.
	Ask string `json:"ask"`
	// IfMatch, if set, is the id of the provision that the mount replaces, or "none" if it must replace none.
	IfMatch string `json:"ifMatch"`
}

// What is held when confined code calls an entry and no member has decided.
const (
	// AskWrites holds each member that is not known to be read-only.
	AskWrites = "writes"
	AskNever  = "never"
)

// A Fetcher makes a mount's own requests.
type Fetcher interface {
	// Fetch makes a request as the mount's installer, past the guards of the mount's home, through the `fetch` that
	// the caller's origin sees. The request's body is never searched for placeholders. The response's body must be
	// closed. If it is large or slow, it streams until then or until ctx ends.
	Fetch(ctx context.Context, mount *Mount, request value.Request) (value.Response, io.ReadCloser, error)
}

// A Mounter provides entrypoints.
type Mounter interface {
	// Mount provides an entrypoint on the context that call was made on, as the caller, and returns the provision's
	// handle. It calls load once the caller is known to be allowed, with the mount as it will be, for [Fetcher.Fetch].
	Mount(ctx context.Context, call Call, p Provision, entrypoint string, load func(*Mount) (Loaded, error)) (value.Value, error)
}

// Loaded is what a mount has learnt from its server.
type Loaded struct {
	Props value.Value
	// If there is a Catalog, the entrypoint is called only at the names of its members, or at no path.
	Catalog *registryv1.Catalog
	// Warnings say what could not be used. They are listed in the entry's meta.
	Warnings []string
	// Instructions are for a provision that has none.
	Instructions string
}

// Listed is an entry, with those of its members that the caller can see.
type Listed struct {
	Entry   *registryv1.Entry
	Members []*catalog.Member
	// Default says that it is one of this server's defaults.
	Default bool
}

// Contexts gives a capability the storage of contexts.
type Contexts interface {
	// Storage returns NOT_FOUND unless the grant reaches the context, which must be in the project of the call.
	Storage(ctx context.Context, grant *itxv1.Grant, ref string) (Storage, error)
}

// Storage is where a capability keeps a context's state. The streams under the context's base go when it does,
// with their records, and so do the records that [streampath.ListingPrefix] names.
type Storage struct {
	Scope   *itxv1.Scope
	Journal processor.Journal
	Tenure  *shard.Tenure
}

// LiteralBody names a request header that says that nothing in the body is a placeholder. It is not sent.
const LiteralBody = "itx-literal-body"

// Fetch is the name of the default that mounts make their requests through.
const Fetch = "fetch"

// RemoteParent is the entrypoint that answers for a context whose parent is another server. Its props are
// the `parent` that `extend` was given. It is called at ["invoke"] with `{path, args}`, and at ["describe"].
const RemoteParent = "remote"
