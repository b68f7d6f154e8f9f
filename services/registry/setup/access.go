package setup

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/identity"
)

const (
	peopleSection      = "people"
	permissionsSection = "permissions"
	settingsSection    = "settings"
)

func peopleKind() *kind {
	nameOf := func(person *registryv1.Person) string { return cmp.Or(person.GetEmail(), person.GetGroup()) }
	return ofProject(peopleSection, &kind{
		step: connecting,
		name: func(_ context.Context, it *item) (string, error) {
			if strings.Contains(it.name, "@") {
				return strings.ToLower(strings.TrimSpace(it.name)), nil
			}
			return it.name, nil
		},
		check: func(_ context.Context, it *item) error {
			who := "group"
			if strings.Contains(it.name, "@") {
				who = "email"
			}
			request, err := putBy(it, it.in.plan.people.AddPerson, it.fields(object{"ref": it.in.id(), who: it.name}))
			if err == nil && request.GetRole() == auth.Member && it.in.parent != nil {
				err = errs.BadRequest.Errorf("role: a member has the whole project, and goes at the top of the file; a context can have approvers")
			}
			return cmp.Or(err, identity.CheckPerson(request))
		},
		remove: func(ctx context.Context, it *item) error {
			return errOf(it.in.plan.people.RemovePerson(ctx, &registryv1.RemovePersonRequest{Ref: it.in.id(), Name: it.name}))
		},
	}, func(ctx context.Context, root *scope) ([]*registryv1.Person, error) {
		all, err := pages(nameOf, func(after string) ([]*registryv1.Person, error) {
			page, err := root.plan.people.ListPeople(ctx, &registryv1.ListPeopleRequest{Ref: root.id(), After: after})
			return page.GetPeople(), err
		})
		// Whoever came in by a group was not added.
		return slices.DeleteFunc(all, func(person *registryv1.Person) bool { return person.GetVia() != "" }), err
	}, func(person *registryv1.Person) (string, string) { return nameOf(person), person.GetContext() })
}

// permissionName leaves out the methods, so that a change of those replaces a permission.
func permissionName(p *egressv1.Permission) string {
	name := cmp.Or(p.GetHost(), strings.Join(p.GetPath(), "."))
	switch {
	case p.GetChannel() != "":
		return name + " for the channel " + p.GetChannel()
	case p.GetTemplate() != "":
		return name + " for the template " + p.GetTemplate()
	}
	return name
}

// permissionsOf returns the context's own, by name.
func permissionsOf(ctx context.Context, s *scope) (map[string][]*egressv1.Permission, error) {
	root := s.plan.root
	all, err := shared(s, permissionsSection, func() ([]*egressv1.Permission, error) {
		reply, err := s.plan.egress.ListPermissions(root.enter(ctx), &egressv1.ListPermissionsRequest{Ref: root.id()})
		return reply.GetPermissions(), err
	})
	named := map[string][]*egressv1.Permission{}
	for _, p := range all {
		if p.GetContext() == s.id() {
			named[permissionName(p)] = append(named[permissionName(p)], p)
		}
	}
	return named, err
}

// forget removes the permissions that had an item's name when it was planned, but for one.
func forget(ctx context.Context, it *item, kept string) error {
	named, err := permissionsOf(ctx, it.in)
	for _, p := range named[it.name] {
		if err == nil && p.GetId() != kept {
			_, err = it.in.plan.egress.ForgetPermission(ctx, &egressv1.ForgetPermissionRequest{Ref: it.in.id(), Id: p.GetId()})
		}
	}
	return err
}

func permissionsKind() *kind {
	return &kind{
		sections: []string{permissionsSection}, step: connecting,
		name: func(ctx context.Context, it *item) (string, error) {
			given, err := requestOf[egressv1.Permission](it.given)
			if err != nil {
				return "", err
			}
			preview, err := it.in.plan.vault.Preview(ctx, &egressv1.PreviewRequest{Namespace: it.in.plan.root.id(), Permission: given})
			if err != nil {
				return "", err
			}
			it.given = fromAPI(permissionsSection, preview.GetPermission())
			return permissionName(preview.GetPermission()), nil
		},
		read: func(ctx context.Context, s *scope) (map[string]object, error) {
			named, err := permissionsOf(ctx, s)
			current := map[string]object{}
			for name, alike := range named {
				merged := proto.CloneOf(alike[0])
				for _, other := range alike[1:] {
					merged.Methods = slices.Compact(slices.Sorted(slices.Values(slices.Concat(merged.GetMethods(), other.GetMethods()))))
				}
				if slices.Contains(merged.GetMethods(), "*") {
					merged.Methods = []string{"*"}
				}
				current[name] = fromAPI(permissionsSection, merged)
			}
			return current, err
		},
		check: func(_ context.Context, it *item) error {
			request, err := requestOf[egressv1.PermitRequest](it.fields(object{"ref": it.in.id()}))
			it.put = func(ctx context.Context) error {
				reply, err := it.in.plan.egress.Permit(ctx, request)
				if err != nil || it.action == create {
					return err
				}
				return forget(ctx, it, reply.GetPermission().GetId())
			}
			return err
		},
		remove: func(ctx context.Context, it *item) error { return forget(ctx, it, "") },
	}
}

func settingsKind() *kind {
	return &kind{
		sections: []string{settingsSection}, step: connecting,
		read: func(_ context.Context, s *scope) (map[string]object, error) {
			if s.parent != nil {
				return nil, nil
			}
			settings := s.node.Settings()
			current := fromAPI(settingsSection, &registryv1.Settings{UsageEvents: new(settings.GetUsageEvents()), HistoryDays: new(settings.GetHistoryDays())})
			if it := s.item(settingsSection, ""); it != nil && it.wanted != nil {
				current = only(current, slices.Collect(maps.Keys(it.wanted))...) // The others stay as they are.
			}
			return map[string]object{"": current}, nil
		},
		check: func(_ context.Context, it *item) error {
			return errOf(putBy(it, it.in.plan.registry.Configure, object{"ref": it.in.id(), settingsSection: it.wanted}))
		},
	}
}
