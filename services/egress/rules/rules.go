// Package rules stores each project's egress rules, and decides whether a request is allowed, denied or held.
package rules

import (
	"net"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/errs"
)

// The verdicts that stop a request. The other one is "allow".
const (
	Hold = "hold"
	Deny = "deny"
)

// Denied is the reason of the error for a request that a rule denies.
const Denied errs.Reason = "denied"

// Secret stands for any placeholder in a path, of a request or of a rule.
const Secret = "{secret}"

var strictness = map[string]int{Hold: 1, Deny: 2}

// A Request is what rules judge.
type Request struct {
	// Methods has each method that a server may take the request for.
	Methods []string
	// URL is normalised by [weburl.Parse].
	URL *url.URL
	// Secrets has every path that names a secret of the request.
	Secrets []string
}

// A Set is a list of rules, ready to judge.
type Set []rule

type rule struct {
	source   *egressv1.Rule
	hosts    []Host
	methods  []string
	prefixes [len(readings)]string
}

// A Host is a pattern. The name of a wildcard is the suffix after its star.
type Host struct {
	name, port string
	wildcard   bool
}

// Compile returns an error that names the rule and its fault, if one is malformed.
func Compile(sources []*egressv1.Rule) (Set, error) {
	set, keys := make(Set, len(sources)), map[string]bool{}
	for i, source := range sources {
		if keys[source.GetKey()] {
			return nil, errs.BadRequest.Errorf("two rules have the key %q; give each its own", source.GetKey())
		}
		keys[source.GetKey()] = true
		if err := set[i].compile(source); err != nil {
			return nil, errs.From(err).Prefixf("the rule %q", source.GetKey())
		}
	}
	return set, nil
}

func (r *rule) compile(source *egressv1.Rule) error {
	r.source = source
	if header := source.GetIdempotencyHeader(); header != "" && !httpguts.ValidHeaderFieldName(header) {
		return errs.BadRequest.Errorf(`idempotencyHeader must be a header's name, such as "Idempotency-Key"`)
	}
	if approvers := source.GetApprovers(); len(approvers) > 0 && (source.GetVerdict() != Hold || slices.Contains(approvers, "")) {
		return errs.BadRequest.Errorf(`approvers are emails or groups, and go with the verdict "hold"`)
	}
	match := source.GetMatch()
	for _, pattern := range match.GetHosts() {
		h, err := ParseHost(pattern)
		if err != nil {
			return err
		}
		r.hosts = append(r.hosts, h)
	}
	for _, method := range match.GetMethods() {
		if !httpguts.ValidHeaderFieldName(method) || method == "*" {
			return errs.BadRequest.Errorf("%.40q is not an HTTP method; to match all, leave out methods", method)
		}
		r.methods = append(r.methods, strings.ToUpper(method))
	}
	if prefix := match.GetPathPrefix(); prefix != "" {
		masked, err := placeholder.Replace(prefix, func(placeholder.Placeholder) (string, error) { return Secret, nil })
		if err != nil {
			return errs.BadRequest.Errorf("pathPrefix: %v", err)
		}
		u, err := weburl.Parse("http://host" + masked)
		if err != nil || prefix[0] != '/' || strings.ContainsAny(prefix, "?#*") {
			return errs.BadRequest.Errorf(`the pathPrefix %.200q must be the start of a path, such as "/v1/refunds", with no query or wildcard`, prefix)
		}
		for i, read := range readings {
			r.prefixes[i] = read(u)
		}
	}
	return nil
}

// ParseHost reads a pattern, such as "*.example.com".
func ParseHost(pattern string) (Host, error) {
	h, err := parseHost(pattern)
	if err != nil {
		return Host{}, errs.BadRequest.Errorf(`the host %.200q must be written as "api.example.com", "*.example.com" or "localhost:8080"`, pattern)
	}
	return h, nil
}

// String returns the one spelling of a pattern.
func (h Host) String() string {
	name := h.name
	if h.wildcard {
		name = "*" + name
	}
	if h.port == "" {
		return name
	}
	return net.JoinHostPort(name, h.port)
}

func parseHost(pattern string) (h Host, err error) {
	if name, port, splitErr := net.SplitHostPort(pattern); splitErr == nil {
		if h.port, err = weburl.CleanPort(port); err != nil {
			return h, err
		}
		pattern = name
	}
	if pattern == "*" {
		return Host{port: h.port, wildcard: true}, nil
	}
	pattern, h.wildcard = strings.CutPrefix(pattern, "*.")
	h.name, err = weburl.Host(strings.Trim(pattern, "[]"))
	if h.wildcard {
		h.name = "." + h.name
	}
	return h, err
}

// readings are the ways in which servers interpret a path. A rule is matched under each.
var readings = [...]func(*url.URL) string{
	// As it is written, with its escapes undone.
	func(u *url.URL) string { return u.Path },
	// With no regard to case, parameters, the direction of slashes, or empty and escaped dot segments.
	func(u *url.URL) string { return strings.ToLower(weburl.LoosePath(u)) },
}

// Judge returns the first rule that matches, or nil. Where a server could read the request in several
// ways, the strictest verdict holds.
func (s Set) Judge(request Request) *egressv1.Rule {
	strictest, _ := s.judge(request)
	return strictest
}

// Covers reports whether a rule matches a request in every way that a server could read it.
func (s Set) Covers(request Request) bool {
	_, covered := s.judge(request)
	return covered
}

func (s Set) judge(request Request) (strictest *egressv1.Rule, covered bool) {
	if len(s) == 0 {
		return nil, false
	}
	covered = true
	name, port := request.URL.Hostname(), weburl.Port(request.URL)
	for reading, read := range readings {
		path := read(request.URL)
		for _, method := range request.Methods {
			method = strings.ToUpper(method)
			first := slices.IndexFunc(s, func(r rule) bool {
				return strings.HasPrefix(path, r.prefixes[reading]) &&
					meets(r.hosts, func(h Host) bool { return h.matches(name, port) }) &&
					meets(r.methods, func(m string) bool { return m == method }) &&
					meets(r.source.GetMatch().GetSecrets(), func(secret string) bool { return slices.Contains(request.Secrets, secret) })
			})
			if first < 0 {
				covered = false
			} else if strictest == nil || strictness[s[first].source.GetVerdict()] > strictness[strictest.GetVerdict()] {
				strictest = s[first].source
			}
		}
	}
	return strictest, covered
}

// meets reports whether any item matches. An empty list sets no condition.
func meets[T any](list []T, matches func(T) bool) bool {
	return len(list) == 0 || slices.ContainsFunc(list, matches)
}

// Matches reports whether a pattern covers the host of a URL that [weburl.Parse] returned.
func (h Host) Matches(u *url.URL) bool { return h.matches(u.Hostname(), weburl.Port(u)) }

func (h Host) matches(name, port string) bool {
	return (h.port == "" || h.port == port) && (name == h.name || h.wildcard && strings.HasSuffix(name, h.name))
}
