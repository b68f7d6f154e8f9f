package registry

import (
	"cmp"
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/validate"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/calls"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/entries"
	"github.com/itx/itx/services/registry/tree"
)

// A kernel has the verbs that every handle has. Most of them adapt a call to one of the registry's own RPCs.
type kernel struct {
	// local has this replica's handlers, for a call that is at its project's holder already.
	local     *public
	registry  registryv1.RegistryServiceClient
	authority registryv1.AuthorityServiceClient
}

func (k kernel) verbs() map[string]calls.Verb {
	const options, nothing = capability.Options, capability.Nothing
	return map[string]calls.Verb{
		"invoke":            function(k.invoke),
		"capability":        function(handleByName),
		"describe":          function(k.describe),
		"provideCapability": function(writing(method(k.provide))),
		"extend":            function(writing(method(capability.Adapt(direct(k.local.Extend), childHandle, options)))),
		"narrow":            function(writing(method(capability.Adapt(direct(k.local.Narrow), childHandle, options)))),
		"revokeCapability":  writing(k.revoke),
		"gate":              writing(k.gate),
		"projects": writing(methods(capability.Methods{
			"get":    k.getProject,
			"list":   capability.Bind(k.registry.ListProjects, "projects", options),
			"delete": capability.Bind(k.registry.DeleteProject, nothing, "id"),
			"create": capability.Adapt(k.registry.CreateProject, func(reply *registryv1.CreateProjectResponse) value.Value {
				return capability.HandleOf(reply.GetProject().GetId())
			}, options),
		})),
	}
}

// function returns a verb that has nothing under it.
func function(verb calls.Verb) calls.Verb {
	return func(ctx context.Context, c *dispatch.Call) (value.Value, error) {
		if len(c.Path) > 1 {
			return "", errs.NotFound.Errorf("%q is a function, and has no member %.100q", c.Path[0], c.Path[1])
		}
		return verb(ctx, c)
	}
}

// writing returns a verb that works neither through an alias nor above the grant's root.
func writing(verb calls.Verb) calls.Verb {
	return func(ctx context.Context, c *dispatch.Call) (value.Value, error) {
		if err := dispatch.CheckWritable(ctx, c.Handle(1), c.Path[0]); err != nil {
			return "", err
		}
		return verb(ctx, c)
	}
}

func methods(m capability.Methods) calls.Verb {
	return func(ctx context.Context, c *dispatch.Call) (value.Value, error) {
		return m.Call(ctx, capability.Call{Self: c.Handle(1), Path: c.Path[1:], Args: c.Args})
	}
}

func method(m capability.Method) calls.Verb { return methods(capability.Methods{"": m}) }

// direct lets a handler be called like an RPC, with validation and no routing.
func direct[Q proto.Message, R any](handle func(context.Context, Q) (R, error)) capability.RPC[Q, R] {
	return func(ctx context.Context, request Q, _ ...grpc.CallOption) (reply R, err error) {
		if err := validate.Request(request); err != nil {
			return reply, err
		}
		return handle(ctx, request)
	}
}

func childHandle[R interface {
	GetContext() *registryv1.ContextInfo
}](reply R) value.Value {
	return capability.HandleOf(reply.GetContext().GetId())
}

func (k kernel) invoke(ctx context.Context, c *dispatch.Call) (value.Value, error) {
	var inner dispatch.Invocation
	if err := capability.Arg(c.Args, 0).Decode(&inner); err != nil {
		return "", errs.From(err).Prefixf("invoke takes { path, args }")
	}
	if len(inner.Path) > 0 && inner.Path[0] == dispatch.Parent && auth.From(ctx).GetAuthor() != nil {
		return "", dispatch.ErrAliasParent
	}
	c.Path, c.Args = inner.Path, inner.Args
	return k.local.Dispatch(ctx, c)
}

func handleByName(_ context.Context, c *dispatch.Call) (value.Value, error) {
	var name string
	if capability.Arg(c.Args, 0).Decode(&name) != nil || name == "" {
		return "", errs.BadRequest.Errorf(`capability takes a dotted name, such as "slack.chat"`)
	}
	path := strings.Split(name, ".")
	return c.Handle(0).At(path...).Value(), dispatch.CheckPath(path)
}

func (k kernel) describe(ctx context.Context, c *dispatch.Call) (value.Value, error) {
	request, err := capability.Request[registryv1.DescribeRequest](capability.Origin(ctx), c.Args, capability.Options)
	if err == nil {
		err = validate.Request(request)
	}
	if err != nil {
		return "", err
	}
	description, err := k.local.DescribeOrigin(ctx, c, request)
	if err != nil {
		return "", err
	}
	return capability.Result(description, capability.Whole), nil
}

func (k kernel) getProject(ctx context.Context, _ capability.Target, args []value.Value) (value.Value, error) {
	var ref string
	if capability.Arg(args, 0).Decode(&ref) != nil || ref == "" {
		return "", errs.BadRequest.Errorf("projects.get takes a project's id or slug")
	}
	admitted, err := k.authority.Admit(ctx, &registryv1.AdmitRequest{Grant: auth.From(ctx).GetGrant(), Ref: ref})
	if origin := admitted.GetOrigin(); err == nil && origin.GetContext() != origin.GetProject() {
		err = tree.NotFound(ref)
	}
	return capability.HandleOf(admitted.GetOrigin().GetContext()), err
}

func (k kernel) provide(ctx context.Context, on capability.Target, args []value.Value) (value.Value, error) {
	request := new(registryv1.ProvideCapabilityRequest)
	err := apijson.Codec{Values: true}.Unmarshal([]byte(cmp.Or(capability.Arg(args, 0), "{}")), request)
	if err = cmp.Or(err, on.Aim(request)); err != nil {
		return "", err
	}
	reply, err := direct(k.local.ProvideCapability)(ctx, request)
	if err != nil {
		return "", err
	}
	path, err := dispatch.PathOf(request)
	return entries.Handle(on.Ref, path, reply.GetProvisionId()), err
}

// parseEnding reads the path of a call on the handle of a provision or a gate: the verb, an id, the entry's path if
// it is a provision, and last "revoke" or "dispose".
func parseEnding(path []string) (id string, entry []string, revoke bool, err error) {
	last := len(path) - 1
	if last < 2 || path[last] != "revoke" && path[last] != "dispose" {
		return "", nil, false, errs.NotFound.Errorf("no method %.100q; a provision has only revoke", path[last])
	}
	return path[1], path[2:last], path[last] == "revoke", nil
}

func (k kernel) revoke(ctx context.Context, c *dispatch.Call) (value.Value, error) {
	on := capability.Origin(ctx)
	if len(c.Path) == 1 {
		return capability.Bind(direct(k.local.RevokeCapability), capability.Nothing, capability.Options)(ctx, on, c.Args)
	}
	id, path, revoke, err := parseEnding(c.Path)
	if err != nil {
		return "", err
	}
	// Disposing of the handle ends only a live provision. Any other is meant to outlast its maker.
	if origin := tree.NodeOf(c.Origin); !revoke && origin.Entry(path).GetProvided().GetLive() == nil {
		return "", origin.Tenure().Check()
	}
	_, err = k.local.RevokeCapability(ctx, &registryv1.RevokeCapabilityRequest{Ref: on.Ref, Path: path, ProvisionId: id})
	return "", err
}

func (k kernel) gate(ctx context.Context, c *dispatch.Call) (value.Value, error) {
	on := capability.Origin(ctx)
	if len(c.Path) == 1 {
		return capability.Adapt(direct(k.local.Gate), func(reply *registryv1.GateResponse) value.Value {
			return value.Handle{Context: on.Ref, Path: []string{"gate", reply.GetGuardId()}, Disposable: true}.Value()
		}, capability.Options)(ctx, on, c.Args)
	}
	id, _, revoke, err := parseEnding(c.Path)
	if revoke {
		_, err = k.local.LiftGuard(ctx, &registryv1.LiftGuardRequest{Ref: on.Ref, GuardId: id})
	}
	return "", err
}
