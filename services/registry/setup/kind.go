package setup

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/text/setupfile"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/validate"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/entries"
)

type object = setupfile.Object

// The sections of a set-up that the planner treats apart from the others.
const (
	allowSection     = "allow"
	gatesSection     = "gates"
	rulesSection     = "rules"
	mountsSection    = "mounts"
	codeSection      = "code"
	secretsSection   = "secrets"
	contextsSection  = "contexts"
	templatesSection = "contextTemplates"
)

// A kind is one sort of thing that a context has. Each function's ctx has the context as its origin.
type kind struct {
	// sections of the set-up declare it. The first names it in the ledger.
	sections []string
	step     step
	// name returns what tells a declared thing from the others of its context. By default it is the key of a mapping.
	name func(context.Context, *item) (string, error)
	// prepare gives what is wanted the spelling that read would. It may be nil.
	prepare func(context.Context, *item) error
	// read returns what the context has, by name, as a set-up would declare it. It may leave out what the plan does not need.
	read func(context.Context, *scope) (map[string]object, error)
	// check is called for a thing that is to be made or changed. It changes nothing, and sets the item's put.
	check func(context.Context, *item) error
	// remove is nil for what cannot be pruned, and for guards, which change together.
	remove func(context.Context, *item) error
	// unique, if it is set, returns a name that only one context of the project may declare.
	unique func(*item) string
}

// A step says when a kind's things are put. [plan.apply] has the reasons.
type step int

const (
	guarding step = iota
	supplying
	confining
	providing
	connecting
)

// kinds returns all kinds. One comes after those that it may need.
func kinds() []*kind {
	return []*kind{
		rulesKind(), allowKind(), gatesKind(),
		budgetKind(), secretsKind(),
		agentTemplatesKind(), channelsKind(),
		entriesKind(),
		peopleKind(), notifiersKind(), permissionsKind(), hooksKind(), subscriptionsKind(), schedulesKind(), settingsKind(), templatesKind(),
	}
}

// The actions of a change.
const (
	create = "create"
	update = "update"
	remove = "remove"
)

// An item is one thing that a set-up declares, or that an earlier one did.
type item struct {
	kind          *kind
	in            *scope
	section, name string
	// at is where it is declared, or nil.
	at setupfile.Place
	// given is what is declared. wanted is that without its defaults and without the fields that nothing stores.
	// current is what the context has, or nil.
	given, wanted, current object
	// extra has those of the unstored fields that an export is to have.
	extra object
	// action is "" if it stays as it is.
	action string
	// made says that an apply made it, or is about to.
	made bool
	// otherMaterial says that a secret is to get new material.
	otherMaterial bool

	put    func(context.Context) error
	guard  *registryv1.GuardInstalled
	staged *entries.Staged
	url    string
	done   bool
}

func (it *item) is(section string) bool { return it.kind.sections[0] == section }
func (it *item) puts() bool             { return it.action == create || it.action == update }
func (it *item) key() string            { return it.kind.sections[0] + "/" + it.name }

// label returns what plans call the item.
func (it *item) label() string {
	return strings.TrimSuffix(it.in.label().Field(it.section, it.name).String(), ".")
}

// fields returns what is wanted as the API takes it, with some more.
func (it *item) fields(more object) object {
	fields := shapeOf(it.section).ToAPI(it.wanted)
	maps.Copy(fields, more)
	return fields
}

func sectionShape(section string) *setupfile.Shape {
	return cmp.Or(setupfile.Project.Field(section), setupfile.Context.Field(section))
}

// shapeOf returns the shape of one thing of a section.
func shapeOf(section string) *setupfile.Shape { return sectionShape(section).Item() }

// fromAPI returns what a section would say of a message.
func fromAPI(section string, m proto.Message) object {
	return shapeOf(section).FromAPI(value.Value(apijson.Marshal(m)))
}

// without returns a copy of an object that lacks some fields.
func without(o object, fields ...string) object {
	o = maps.Clone(o)
	maps.DeleteFunc(o, func(name string, _ any) bool { return slices.Contains(fields, name) })
	return o
}

// only returns those of some fields that an object has.
func only(o object, fields ...string) object {
	kept := object{}
	for _, name := range fields {
		if o[name] != nil {
			kept[name] = o[name]
		}
	}
	return kept
}

// requestOf returns the valid request that has some fields.
func requestOf[T any, Q capability.Message[T]](fields object) (Q, error) {
	request := Q(new(T))
	if err := apijson.Unmarshal([]byte(value.Of(fields)), request); err != nil {
		return nil, err
	}
	return request, validate.Request(request)
}

// putBy checks a request, and makes it the way that an item is put.
func putBy[T any, Q capability.Message[T], R any](it *item, call capability.RPC[Q, R], fields object) (Q, error) {
	request, err := requestOf[T, Q](fields)
	it.put = func(ctx context.Context) error {
		reply, err := call(ctx, request)
		switch reply := any(reply).(type) {
		case *egressv1.CreateHookResponse:
			it.url = reply.GetHook().GetUrl()
		case *agentsv1.ConnectChannelResponse:
			it.url = reply.GetChannel().GetHookUrl()
		}
		return err
	}
	return request, err
}

// pages returns the items of every page of a list.
func pages[T any](key func(T) string, page func(after string) ([]T, error)) (all []T, _ error) {
	for after := ""; ; after = key(all[len(all)-1]) {
		items, err := page(after)
		if err != nil || len(items) == 0 {
			return all, err
		}
		all = append(all, items...)
	}
}

// shared returns a list of the whole project's, which is read once for all of its contexts.
func shared[T any](s *scope, section string, list func() ([]T, error)) ([]T, error) {
	if all, ok := s.plan.lists[section].([]T); ok {
		return all, nil
	}
	all, err := list()
	if err == nil {
		s.plan.lists[section] = all
	}
	return all, err
}

func errOf[R any](_ R, err error) error { return err }

// inField says which field an error is about.
func inField(field string, err error) error {
	if err == nil || errors.Is(err, shard.ErrMoved) {
		return err
	}
	return errs.From(err).Prefixf("%s", field)
}
