package permissions

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/rules"
)

// anyMethod stands for all methods.
const anyMethod = "*"

// Subject returns the confined grant that must ask before a call is made, and where it calls from. Both are nil if
// neither the caller nor, through an alias, whoever chose the arguments is confined. A request that a shadow of fetch
// sends on has the subject of the request that it was given.
func Subject(caller *itxv1.Envelope) (*itxv1.Grant, *itxv1.Scope) {
	for _, e := range [...]*itxv1.Envelope{auth.Author(caller), caller} {
		switch grant := e.GetGrant(); {
		case !auth.IsConfined(grant):
		case auth.ReachesContext(grant, e.GetOrigin()):
			return grant, e.GetOrigin()
		default:
			return grant, grant.GetRoot()
		}
	}
	for e := caller.GetAsker(); e != nil; e = e.GetAsker() {
		if e.GetGrant() == nil { // The registry puts an asker with no grant between a shadow and its caller.
			return Subject(e.GetAsker())
		}
	}
	return nil, nil
}

// The scopes of [Remembered] other than its default.
const (
	contextScope = "context"
	projectScope = "project"
)

// Remembered returns the permission that answers calls like a confined caller's. By default it covers the channel
// or the template that the caller's agent came from, and otherwise the caller's root.
func Remembered(caller *itxv1.Envelope, need *egressv1.Need, scope string) *egressv1.Permission {
	grant, at := Subject(caller)
	p := &egressv1.Permission{Context: grant.GetRoot().GetContext(), Host: need.GetOrigin(), Methods: need.GetMethods()}
	switch source := at.GetAgentSource(); {
	case scope == projectScope:
		p.Context = caller.GetOrigin().GetProject()
	case scope != contextScope && source != nil:
		p.Context, p.Channel, p.Template = source.GetContext(), source.GetChannel(), source.GetTemplate()
	}
	if paths := need.GetPaths(); len(paths) > 0 {
		p.Path = paths[0].GetItems()
	}
	_ = normalize(p) // Granting it reports what is wrong.
	return p
}

// normalize gives a permission's host and methods one spelling, or says what is wrong with it.
func normalize(p *egressv1.Permission) error {
	switch {
	case (p.GetHost() == "") == (len(p.GetPath()) == 0):
		return errs.BadRequest.Errorf(`a permission has either a host, such as "api.example.com", or the path of a mount or an operation, such as ["shop", "refund"]`)
	case p.GetChannel() != "" && p.GetTemplate() != "":
		return errs.BadRequest.Errorf("a permission is for a channel or a template, and not for both")
	case p.GetHost() == "" && len(p.GetMethods()) > 0:
		return errs.BadRequest.Errorf("methods go with a host, and not with a path")
	case p.GetHost() == "" && p.GetPath()[0] == "fetch":
		return errs.BadRequest.Errorf(`requests are permitted by host; give one, or "*" for all`)
	case p.GetHost() == "":
		return nil
	}
	pattern := p.GetHost()
	if origin, err := weburl.ParseOrigin(pattern); err == nil {
		_, pattern, _ = strings.Cut(origin, "://")
	}
	host, err := rules.ParseHost(pattern)
	if err != nil {
		return err
	}
	methods := []string{http.MethodGet, http.MethodHead}
	for _, method := range p.GetMethods() {
		if !httpguts.ValidHeaderFieldName(method) {
			return errs.BadRequest.Errorf("%.40q is not an HTTP method", method)
		}
		methods = append(methods, strings.ToUpper(method))
	}
	if slices.Contains(methods, anyMethod) {
		methods = []string{anyMethod}
	}
	p.Host, p.Methods = host.String(), slices.Compact(slices.Sorted(slices.Values(methods)))
	return nil
}

// An index has the permissions by their contexts, as of an offset of their stream.
type index struct {
	offset    int64
	byContext map[string][]compiled
}

type compiled struct {
	*egressv1.Permission
	host rules.Host
}

func (p *Project) indexed() *index {
	if last := p.index.Load(); last != nil && last.offset == p.fold.View(func(*egressv1.PermissionSet) {}) {
		return last
	}
	next := &index{byContext: map[string][]compiled{}}
	next.offset = p.fold.View(func(state *egressv1.PermissionSet) {
		for _, permission := range state.GetPermissions() {
			host, _ := rules.ParseHost(permission.GetHost()) // It fails only for a permission that has a path.
			next.byContext[permission.GetContext()] = append(next.byContext[permission.GetContext()], compiled{permission, host})
		}
	})
	p.index.Store(next)
	return next
}

// Find is [Store.Find] in a project that is loaded.
func (p *Project) Find(caller *itxv1.Envelope, need *egressv1.Need) *egressv1.Permission {
	all := p.indexed().byContext
	if len(all) == 0 {
		return nil
	}
	_, at := Subject(caller)
	to, _ := url.Parse(need.GetOrigin()) // It is an origin, or empty.
	for _, context := range append(slices.Clip(at.GetLineage()), at.GetAgentSource().GetContext()) {
		for _, c := range all[context] {
			if reaches(c.Permission, at) && c.covers(need, to) {
				return c.Permission
			}
		}
	}
	return nil
}

// reaches reports whether a permission is for code that calls from a context.
func reaches(p *egressv1.Permission, at *itxv1.Scope) bool {
	if p.GetChannel() == "" && p.GetTemplate() == "" {
		return slices.Contains(at.GetLineage(), p.GetContext())
	}
	source := at.GetAgentSource()
	return source.GetContext() == p.GetContext() && source.GetChannel() == p.GetChannel() && source.GetTemplate() == p.GetTemplate()
}

func (c compiled) covers(need *egressv1.Need, to *url.URL) bool {
	if prefix := c.GetPath(); len(prefix) > 0 {
		return slices.ContainsFunc(need.GetPaths(), func(path *egressv1.Names) bool {
			return len(path.GetItems()) >= len(prefix) && slices.Equal(path.GetItems()[:len(prefix)], prefix)
		})
	}
	lacks := func(method string) bool { return !slices.Contains(c.GetMethods(), method) }
	return need.GetOrigin() != "" && c.host.Matches(to) && (!lacks(anyMethod) || !slices.ContainsFunc(need.GetMethods(), lacks))
}
