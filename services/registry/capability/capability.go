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
	"github.com/itx/itx/internal/wire/rpc"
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
}

// A Mount is an entrypoint as it was provided. The host supplies it, never the caller.
type Mount struct {
	Props value.Value // plain JSON
	// Home is the context that has the entry, and Installer is whom the entry runs as.
	Home      *itxv1.Scope
	Installer *itxv1.Grant
	// Stands is for what a call leaves open. It returns NOT_FOUND once the entry is revoked or replaced or its
	// context is gone, and another error if this replica can no longer tell.
	Stands func(context.Context) error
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

// A PropsChecker is an entrypoint that takes its props from a caller.
type PropsChecker interface {
	// CheckProps returns an error unless the caller may mount the entrypoint with these props.
	CheckProps(ctx context.Context, props value.Value) error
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
	// Follows says that a call which returns shard.ErrMoved may be made again, at the project's next holder.
	Follows bool
	// Everywhere says that it shows no more than `describe` does, so that it answers in a narrowed context, and
	// in one whose parent is elsewhere.
	Everywhere bool
}

// A Provision says how to list a mount.
type Provision struct {
	Name         string      `json:"name"`
	Path         []string    `json:"path"`
	Instructions string      `json:"instructions"`
	Types        string      `json:"types"`
	Meta         value.Value `json:"meta"`
}

// A Host is what the registry does for a capability while it answers a call, under that call's context.
type Host interface {
	Directory

	// CallLive calls a live value that the capability was passed.
	CallLive(ctx context.Context, live value.Live, path []string, args ...value.Value) (value.Value, error)

	// Linger lets work go on after the call has returned, for as long as the caller's script or session
	// does. It returns the work's context, and a live value for the caller whose calls go to serve. The
	// value is gone once stop is called. ok is false if the caller has no session, as over REST.
	Linger(ctx context.Context, serve func(ctx context.Context, path []string) (value.Value, error)) (work Work, ok bool)

	// Export returns a live value whose calls go to serve, until ctx ends.
	Export(ctx context.Context, serve func(ctx context.Context, path []string, args []value.Value) (value.Value, error)) value.Live

	// Body returns a request's or a response's body as a reader. Closing it discards the rest.
	Body(ctx context.Context, body value.Value) (io.ReadCloser, error)

	// Stream returns a body that reads r and then closes it. r must outlast the call: see [Host.Outlast].
	// A caller that has no session gets the whole body at once.
	Stream(ctx context.Context, r io.ReadCloser) (value.Value, error)

	// Outlast returns a context that ends with ctx until keep is called, and from then on with the caller's
	// script or session. Call stop when done with it.
	Outlast(ctx context.Context) (_ context.Context, keep, stop func())

	// Whole returns v with each streamed body read into it.
	Whole(ctx context.Context, v value.Value) (value.Value, error)

	// Held stops the clocks of the scripts that wait for this call, until resume is called.
	Held(ctx context.Context, approvalID string) (resume func(), err error)

	// Provide mounts an entrypoint on the context that call was made on, as the caller, and returns the
	// provision's handle.
	Provide(ctx context.Context, call Call, p Provision, entrypoint string, props value.Value) (value.Value, error)

	// Storage returns what it takes to keep state for a context, or NOT_FOUND unless the grant reaches it. The
	// context must be of the project that the call is served for.
	Storage(ctx context.Context, grant *itxv1.Grant, ref string) (Storage, error)

	// CallProjectCode calls a worker that is the project's own, as if a member had provided it there under a name.
	CallProjectCode(ctx context.Context, name string, address *registryv1.Address, path []string, args []value.Value) (value.Value, error)

	// Fetch makes a mount's own request: as its installer, past its home's guards, and to the `fetch` that
	// the caller's origin sees. The request's body is never read for placeholders. The response's body
	// streams, if it is large or slow, until it is closed or ctx ends.
	Fetch(ctx context.Context, mount *Mount, request value.Request) (value.Response, error)
}

// Storage is where a capability keeps a context's state. The streams under the context's base go when it does,
// with their records, and so do the records that [streampath.Listed] names.
type Storage struct {
	Scope   *itxv1.Scope
	Journal processor.Journal
	Tenure  *shard.Tenure
}

// Work is something that goes on after the call that began it.
type Work struct {
	Context context.Context
	Value   value.Live
	Stop    func()
}

// LiteralBody names a request header that says that nothing in the body is a placeholder. It is not sent.
const LiteralBody = "itx-literal-body"

// Fetch is the name of the default that mounts make their requests through.
const Fetch = "fetch"

// RemoteParent is the entrypoint that answers for a context whose parent is another server. Its props are
// the `parent` that `extend` was given. It is called at ["invoke"] with `{path, args}`, and at ["describe"].
const RemoteParent = "remote"

// Sources has the repos that stored code is built from. It is asked on the holder of their project.
type Sources interface {
	// Resolve returns the full hash of a commit, or for "latest" of the default branch's head, in a repo that
	// the installer reaches. It refuses "latest" on a repo that a narrower grant can write. It is asked on
	// each call of code at "latest", so it answers from memory, and sees every push that has been acknowledged.
	Resolve(ctx context.Context, home *itxv1.Scope, installer *itxv1.Grant, repo, commit string) (string, error)

	// ReadFile returns a file of a commit that Resolve gave, or fs.ErrNotExist, also for a folder.
	ReadFile(ctx context.Context, home *itxv1.Scope, installer *itxv1.Grant, repo, commit, path string) ([]byte, error)
}

// A Set is all the first-party capabilities.
type Set struct {
	Defaults []Default
	// Entrypoints are what platform code can mount, by name.
	Entrypoints map[string]Capability
	Sources     Sources
	// Bindings are the operator's resources, and Objects the namespaces of domain objects, by name.
	Bindings map[string]Capability
	Objects  map[string]func(name string) Capability
	// Services are the capabilities' own RPCs. Each request has a `ref`, and is served on that project's holder.
	Services []rpc.Service
}
