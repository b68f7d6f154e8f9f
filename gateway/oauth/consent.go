package oauth

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/itx/itx/gateway/door"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/weborigin"
	"github.com/itx/itx/internal/wire/admission"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// A request is what a client asks of a person.
type request struct {
	query    url.Values
	issuer   string
	redirect *url.URL
	// client is known at once if it registered. Otherwise document is the URL of its metadata.
	client   client
	document *url.URL
	// ref is that of the MCP URL that it asks for. It is "" for the scope [LoginScope].
	ref string
}

var challengePattern = regexp.MustCompile(`^[\w-]{43}$`)

// readRequest checks all of an authorization request that can be checked with no call.
func (s server) readRequest(r *http.Request) (q request, err error) {
	if q.issuer, err = s.sessions.Origin(r); err != nil {
		return q, err
	}
	if q.query, err = url.ParseQuery(r.URL.RawQuery); err != nil || len(r.URL.RawQuery) > maxBytes {
		return q, errs.BadRequest.Errorf("the request's query is malformed, or over %d KiB", maxBytes>>10)
	}
	if err := checkParameters(q.query); err != nil {
		return q, err
	}
	if q.client, q.document, err = readClientID(q.query.Get("client_id")); err != nil {
		return q, err
	}
	uri := q.query.Get("redirect_uri")
	if uri == "" && len(q.client.Redirects) == 1 {
		uri = q.client.Redirects[0]
	}
	q.redirect, _ = url.Parse(uri) // canRedirectTo refuses what does not parse.
	switch {
	case !canRedirectTo(uri):
		return q, errs.BadRequest.Errorf("the redirect_uri is missing, or not one that a client may have")
	case q.query.Get("response_type") != "code":
		return q, errs.BadRequest.Errorf(`the response_type must be "code"`)
	case q.query.Get("code_challenge_method") != "S256" || !challengePattern.MatchString(q.query.Get("code_challenge")):
		return q, errs.BadRequest.Errorf("the request needs PKCE: a code_challenge, by the code_challenge_method S256")
	case q.query.Get("scope") != LoginScope:
		q.ref, err = refOf(q.issuer, q.query.Get("resource"))
	case q.query.Has("resource") || q.document != nil || q.redirect.Scheme != "http":
		err = errs.BadRequest.Errorf("the scope %s is for a registered program on the person's own machine, and takes no resource", LoginScope)
	}
	if err == nil && q.document == nil {
		err = q.client.checkRedirect(q.redirect)
	}
	return q, err
}

// checkParameters refuses parameters that could be read in two ways.
func checkParameters(parameters url.Values) error {
	for name, values := range parameters {
		if len(values) > 1 || !utf8.ValidString(values[0]) {
			return errs.BadRequest.Errorf("the parameter %.40q is repeated, or is not UTF-8", name)
		}
	}
	return nil
}

// refOf returns the ref in a resource indicator.
func refOf(issuer, resource string) (string, error) {
	if u, err := url.Parse(resource); err == nil && weborigin.Of(u.Scheme, u.Host).String() == issuer && u.Fragment == "" {
		if ref, ok := strings.CutPrefix(u.Path, "/mcp/"); ok && ref != "" && !strings.Contains(ref, "/") {
			return ref, nil
		}
	}
	return "", invalid("invalid_target", "the resource must be one of this server's MCP URLs, such as %s/mcp/default", issuer)
}

// authorize sends the browser to the console's consent page. A bad request is shown and not sent back, since anyone
// can register any redirect URI.
func (s server) authorize(w http.ResponseWriter, r *http.Request) {
	q, err := s.readRequest(r)
	if err != nil {
		door.WriteErrorPage(w, "The client's request is not valid", err)
		return
	}
	http.Redirect(w, r, q.issuer+"/#authorize="+q.query.Encode(), http.StatusSeeOther)
}

// open returns a request with its client, for someone who may answer it. asked is the id of the context in its URL.
func (s server) open(w http.ResponseWriter, r *http.Request) (ctx context.Context, q request, asked string, err error) {
	authorization, err := s.sessions.Authorization(w, r, r.Header.Get("Authorization"))
	if err != nil {
		return nil, q, "", err
	}
	ctx = door.CallContext(r, authorization)
	if q, err = s.readRequest(r); err != nil {
		return nil, q, "", err
	}
	if q.ref == "" {
		_, err = registryv1.NewRegistryServiceClient(s.Conn).GetCaller(ctx, new(registryv1.GetCallerRequest))
		return ctx, q, "", err
	}
	found, err := registryv1.NewIdentityServiceClient(s.Conn).GetClientContext(ctx, &registryv1.GetClientContextRequest{Ref: q.ref, Check: true})
	if err == nil && q.document != nil {
		if q.client, err = fetchClient(ctx, s.Conn, ident.Parse(found.GetContext()).Project(), q.query.Get("client_id")); err == nil {
			err = q.client.checkRedirect(q.redirect)
		}
	}
	return ctx, q, found.GetContext(), err
}

// answer returns the client's redirect URI with the outcome of its request.
func (q request) answer(name, text string) string {
	next, outcome := *q.redirect, url.Values{name: {text}, "iss": {q.issuer}}
	if q.query.Has("state") {
		outcome.Set("state", q.query.Get("state"))
	}
	next.RawQuery = strings.TrimPrefix(next.RawQuery+"&"+outcome.Encode(), "&")
	return next.String()
}

// describeRequest gives the consent page what it shows.
func (s server) describeRequest(w http.ResponseWriter, r *http.Request) error {
	_, q, asked, err := s.open(w, r)
	if err != nil {
		return err
	}
	reply := map[string]string{"client": q.client.Name, "redirectUri": q.redirect.String(), "context": asked, "refuse": q.answer("error", "access_denied")}
	if q.document != nil {
		reply["publisher"] = q.document.Host
	}
	door.WriteJSON(w, http.StatusOK, reply)
	return nil
}

// consent makes the client's token, and replies with where the browser is to go.
func (s server) consent(w http.ResponseWriter, r *http.Request) error {
	ctx, q, _, err := s.open(w, r)
	if err != nil {
		return err
	}
	text, done, err := s.Budget.Read(w, r, admission.SmallMessage, s.Budget.Caller(ctx))
	defer done()
	if err != nil {
		return err
	}
	var choice struct {
		// Context is what the token is confined to, or for a login, its project.
		Context string `json:"context"`
	}
	if err := value.Value(cmp.Or(string(text), "{}")).Decode(&choice); err != nil {
		return err
	}
	wanted := &registryv1.AuthorizeClientRequest{
		Ref: cmp.Or(q.ref, choice.Context, ident.Self), Name: cmp.Or(q.client.Name, "MCP client"),
		ClientId: q.query.Get("client_id"), RedirectUri: cmp.Or(q.query.Get("redirect_uri"), q.redirect.String()), Challenge: q.query.Get("code_challenge"),
	}
	if q.ref != "" {
		wanted.Resource, wanted.Context = door.MCPPath(q.ref), choice.Context
	}
	granted, err := registryv1.NewIdentityServiceClient(s.Conn).AuthorizeClient(ctx, wanted)
	if err == nil {
		door.WriteJSON(w, http.StatusOK, map[string]string{"redirect": q.answer("code", granted.GetCode())})
	}
	return err
}
