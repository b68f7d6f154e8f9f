package registry

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

const parentVerb = "parent"

// A verb is one of the kernel's names, which every handle has and no entry can take.
type verb struct {
	// reads says that the verb changes nothing, so that it works through an alias and above a grant's root.
	reads bool
	// function says that nothing lies under the verb.
	function bool
	answer   func(ctx context.Context, c *call) (value.Value, error)
}

func (s *Service) isKernel(name string) bool {
	_, ok := s.kernel[name]
	return ok || name == parentVerb
}

func (v verb) call(ctx context.Context, c *call) (value.Value, error) {
	if v.function && len(c.path) > 1 {
		return "", errs.NotFound.Errorf("%q is a function, and has no member %.100q", c.path[0], c.path[1])
	}
	if !v.reads {
		if err := mayWrite(ctx, len(c.climbed) > 0, c.path[0]); err != nil {
			return "", err
		}
	}
	return v.answer(ctx, c)
}

// mayWrite returns an error unless a call came by a handle that takes writes.
func mayWrite(ctx context.Context, climbed bool, verb string) error {
	switch {
	case climbed:
		return errs.Forbidden.Errorf("this parent is only for calling what it inherits, and takes no %s; use the context's own handle", verb)
	case auth.From(ctx).GetAuthor() != nil:
		return errs.Forbidden.Errorf("an alias lends a context's capabilities, and takes no %s", verb)
	}
	return nil
}

// direct makes a handler of this service an RPC. The call is on the holder already.
func direct[Q proto.Message, R any](handle func(context.Context, Q) (R, error)) capability.RPC[Q, R] {
	return func(ctx context.Context, request Q, _ ...grpc.CallOption) (reply R, err error) {
		if err := rpc.Validate(request); err != nil {
			return reply, err
		}
		return handle(ctx, request)
	}
}

// methods returns a verb that has methods, or with the name "" is one.
func methods(m capability.Methods) func(context.Context, *call) (value.Value, error) {
	return func(ctx context.Context, c *call) (value.Value, error) {
		return m.Call(ctx, capability.Call{Self: c.handle(1), Path: c.path[1:], Args: c.args})
	}
}

func method(m capability.Method) func(context.Context, *call) (value.Value, error) {
	return methods(capability.Methods{"": m})
}

func childHandle[R interface {
	GetContext() *registryv1.ContextInfo
}](reply R) value.Value {
	return capability.HandleOf(reply.GetContext().GetId())
}

func (s *Service) verbs() map[string]verb {
	return map[string]verb{
		"provideCapability": {function: true, answer: method(s.provideVerb)},
		"revokeCapability":  {answer: s.revokeVerb},
		"gate":              {answer: s.gateVerb},
		"extend":            {function: true, answer: method(capability.Adapt(direct(s.Extend), childHandle, capability.Options))},
		"narrow":            {function: true, answer: method(capability.Adapt(direct(s.Narrow), childHandle, capability.Options))},
		"invoke":            {reads: true, function: true, answer: s.invokeVerb},
		"capability":        {reads: true, function: true, answer: capabilityVerb},
		"describe": {reads: true, function: true, answer: func(ctx context.Context, c *call) (value.Value, error) {
			description, err := s.describe(ctx, c)
			if err != nil {
				return "", err
			}
			return capability.Result(description, capability.Whole), nil
		}},
		"projects": {answer: methods(capability.Methods{
			"get":    s.getProjectVerb,
			"list":   capability.Bind(s.self.ListProjects, "projects", capability.Options),
			"delete": capability.Bind(s.self.DeleteProject, capability.Nothing, "id"),
			"create": capability.Adapt(s.self.CreateProject, func(reply *registryv1.CreateProjectResponse) value.Value {
				return capability.HandleOf(reply.GetProject().GetId())
			}, capability.Options),
		})},
	}
}

func (s *Service) invokeVerb(ctx context.Context, c *call) (value.Value, error) {
	var inner struct {
		Path []string      `json:"path"`
		Args []value.Value `json:"args"`
	}
	if err := capability.Arg(c.args, 0).Decode(&inner); err != nil {
		return "", errs.From(err).Prefixf("invoke takes { path, args }")
	}
	if len(inner.Path) > 0 && inner.Path[0] == parentVerb && auth.From(ctx).GetAuthor() != nil {
		return "", errAliasParent
	}
	c.path, c.args = inner.Path, inner.Args
	return s.dispatch(ctx, c)
}

func capabilityVerb(_ context.Context, c *call) (value.Value, error) {
	var name string
	if capability.Arg(c.args, 0).Decode(&name) != nil || name == "" {
		return "", errs.BadRequest.Errorf(`capability takes a dotted name, such as "slack.chat"`)
	}
	path := strings.Split(name, ".")
	return c.handle(0).At(path...).Value(), checkPath(path)
}

func (s *Service) getProjectVerb(ctx context.Context, _ capability.Target, args []value.Value) (value.Value, error) {
	var ref string
	if capability.Arg(args, 0).Decode(&ref) != nil || ref == "" {
		return "", errs.BadRequest.Errorf("projects.get takes a project's id or slug")
	}
	admitted, err := s.authority.Admit(ctx, &registryv1.AdmitRequest{Grant: auth.From(ctx).GetGrant(), Ref: ref})
	if origin := admitted.GetOrigin(); err == nil && origin.GetContext() != origin.GetProject() {
		err = notFound(ref)
	}
	return capability.HandleOf(admitted.GetOrigin().GetContext()), err
}

func (s *Service) provideVerb(ctx context.Context, on capability.Target, args []value.Value) (value.Value, error) {
	request := new(registryv1.ProvideCapabilityRequest)
	err := apijson.Codec{Values: true}.Unmarshal([]byte(cmp.Or(capability.Arg(args, 0), "{}")), request)
	if err = cmp.Or(err, on.Aim(request)); err != nil {
		return "", err
	}
	reply, err := direct(s.ProvideCapability)(ctx, request)
	if err != nil {
		return "", err
	}
	path, err := s.pathOf(request)
	return provisionHandle(on.Ref, path, reply.GetProvisionId()), err
}

// provisionHandle returns the handle whose "revoke" ends one provision, and no newer one.
func provisionHandle(context string, path []string, id string) value.Value {
	return value.Handle{Context: context, Path: slices.Concat([]string{"revokeCapability", id}, path), Disposable: true}.Value()
}

// ending reads the path of a call on the handle of a provision or a gate: a verb, an id, what else the handle
// has, and a method. ends is false if the method leaves it as it is.
func ending(path []string) (id string, about []string, ends bool, err error) {
	if last := len(path) - 1; last >= 2 && (path[last] == "revoke" || path[last] == "dispose") {
		return path[1], path[2:last], path[last] == "revoke" || strings.HasPrefix(path[1], liveProvision), nil
	}
	return "", nil, false, errs.NotFound.Errorf("no method %.100q; a provision has only revoke", path[len(path)-1])
}

func (s *Service) revokeVerb(ctx context.Context, c *call) (value.Value, error) {
	on := capability.Origin(ctx)
	if len(c.path) == 1 {
		return capability.Bind(direct(s.RevokeCapability), capability.Nothing, capability.Options)(ctx, on, c.args)
	}
	id, path, ends, err := ending(c.path)
	if ends {
		_, err = s.RevokeCapability(ctx, &registryv1.RevokeCapabilityRequest{Ref: on.Ref, Path: path, ProvisionId: id})
	}
	return "", err
}

func (s *Service) gateVerb(ctx context.Context, c *call) (value.Value, error) {
	on := capability.Origin(ctx)
	if len(c.path) == 1 {
		return capability.Adapt(direct(s.Gate), func(reply *registryv1.GateResponse) value.Value {
			return value.Handle{Context: on.Ref, Path: []string{"gate", reply.GetGuardId()}, Disposable: true}.Value()
		}, capability.Options)(ctx, on, c.args)
	}
	id, _, ends, err := ending(c.path)
	if ends {
		_, err = s.LiftGuard(ctx, &registryv1.LiftGuardRequest{Ref: on.Ref, GuardId: id})
	}
	return "", err
}
