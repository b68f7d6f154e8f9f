package workspace

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capabilities/repos/git"
	"github.com/itx/itx/services/registry/capability"
)

const (
	maxURLBytes     = 2048
	maxHeadersBytes = 8 << 10
)

// remotes connects checkouts to the repos that they came from.
type remotes struct {
	fetcher capability.Fetcher
	repos   registryv1.GitServiceClient
	// transfers bounds the packs that a replica's workspaces have in memory.
	transfers *fair.Gate
}

// credentials are for an outside remote. Any of them may name a secret.
type credentials struct {
	Headers  map[string]string `json:"headers"`
	Username string            `json:"username"`
	Password string            `json:"password"`
}

// headersFor returns the headers that a checkout remembers, overridden by these credentials.
func (cr credentials) headersFor(c *registryv1.Checkout) (map[string]string, error) {
	headers, size := map[string]string{}, 0
	for _, header := range c.GetHeaders() {
		name, text, _ := strings.Cut(header, ":")
		headers[name] = text
	}
	for name, text := range cr.Headers {
		headers[strings.ToLower(name)] = text
	}
	if cr.Username+cr.Password != "" {
		headers["authorization"] = "Basic " + base64.StdEncoding.EncodeToString([]byte(cmp.Or(cr.Username, "git")+":"+cr.Password))
	}
	for name, text := range headers {
		size += len(name) + len(text)
	}
	switch {
	case size > maxHeadersBytes:
		return nil, errs.LimitExceeded.Errorf("the headers have %d bytes, and the limit is %d", size, maxHeadersBytes)
	case size > 0 && c.GetRepo() != "":
		return nil, errs.BadRequest.Errorf("a repo of the project takes no headers or password; your own grant opens it")
	}
	return headers, nil
}

// headersToKeep returns the headers that name secrets. Any other may be a key itself, and is not journaled.
func headersToKeep(headers map[string]string) (kept []string) {
	for name, text := range headers {
		// The request has been made, so its placeholders are well formed.
		_, _ = placeholder.Rewrite(placeholder.Request{Headers: [][2]string{{name, text}}}, func(p placeholder.Placeholder) (string, error) {
			kept = append(kept, name+":"+text)
			return p.String(), nil
		})
	}
	slices.Sort(kept)
	return slices.Compact(kept)
}

func checkURL(text string) error {
	u, err := url.Parse(text)
	switch {
	case err == nil && u.User != nil && strings.HasPrefix(u.Scheme, "http"):
		return errs.BadRequest.Errorf(`the url must have no user or password; give password: 'getSecret("/secrets/x")'`)
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(text, "?#") || len(text) > maxURLBytes:
		return errs.BadRequest.Errorf(`the url must be like "https://example.com/team/site.git", with no query; for a repo of the project, give repo`)
	}
	return nil
}

// open returns a checkout's remote. Its requests are made as whoever made the call: an alias lends a workspace,
// and neither its installer's repos nor its secrets.
func (r *remotes) open(ctx context.Context, t *transfer, c *registryv1.Checkout, headers map[string]string) git.Remote {
	caller := auth.From(ctx)
	own := auth.At(caller, auth.Author(caller).GetOrigin())
	own.Grant, own.Author = auth.Author(caller).GetGrant(), nil
	if c.GetRepo() != "" {
		return r.ownRepo(t, own, c)
	}
	return (&httpRemote{fetcher: r.fetcher, transfer: t, caller: own, url: strings.TrimSuffix(c.GetUrl(), "/"), headers: headers}).request
}

// ownRepo reaches a repo of the project by the service that git clients use, so the same guards apply. It sets the
// checkout's repo to the id of the one that answers.
func (r *remotes) ownRepo(t *transfer, caller *itxv1.Envelope, c *registryv1.Checkout) git.Remote {
	return func(ctx context.Context, service string, body []byte) ([]byte, error) {
		ctx, cancel := context.WithCancel(auth.With(ctx, caller))
		defer cancel()
		parts, err := r.repos.Exchange(ctx, &registryv1.ExchangeRequest{
			Ref: caller.GetOrigin().GetContext(), Repo: c.GetRepo(), Service: service, Advertise: body == nil, Body: body,
		})
		reply := &buffer{of: t}
		for err == nil {
			var part *registryv1.ExchangeResponse
			if part, err = parts.Recv(); errors.Is(err, io.EOF) {
				return reply.data, nil
			}
			if err == nil {
				c.Repo = part.GetRepo()
				_, err = reply.Write(part.GetData())
			}
		}
		return nil, err
	}
}

// An httpRemote reaches an outside server through `fetch`.
type httpRemote struct {
	fetcher  capability.Fetcher
	transfer *transfer
	caller   *itxv1.Envelope
	url      string
	headers  map[string]string
}

func (o *httpRemote) request(ctx context.Context, service string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithCancel(auth.With(ctx, o.caller))
	defer cancel()
	headers, advertisement := map[string]string{"user-agent": "git/itx"}, "/info/refs?service="+service
	maps.Copy(headers, o.headers)
	request := value.Request{Method: http.MethodGet, URL: o.url + advertisement}
	if body != nil {
		request = value.Request{Method: http.MethodPost, URL: o.url + "/" + service, Body: value.OfBytes(body)}
		headers["content-type"], headers["accept"] = "application/x-"+service+"-request", "application/x-"+service+"-result"
	}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		request.Headers = append(request.Headers, [2]string{name, headers[name]})
	}
	response, from, err := o.fetcher.Fetch(ctx, &capability.Mount{Home: o.caller.GetOrigin(), Installer: o.caller.GetGrant()}, request)
	if err != nil {
		return nil, err
	}
	defer from.Close() //nolint:errcheck // It is only read.
	if err := o.checkStatus(response.Status); err != nil {
		return nil, err
	}
	// As git does, the next request goes where this one was redirected, but here only within the origin.
	if moved, ok := strings.CutSuffix(response.URL, advertisement); ok && response.Redirected && originOf(moved) == originOf(o.url) {
		o.url = moved
	}
	reply := &buffer{of: o.transfer}
	_, err = io.Copy(reply, from)
	return reply.data, err
}

func originOf(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return u.Scheme + "://" + u.Host
}

func (o *httpRemote) checkStatus(status int) error {
	switch status {
	case http.StatusOK:
		return nil
	case http.StatusUnauthorized, http.StatusForbidden:
		return errs.CapabilityError.Errorf(`%s answered %d; give a username, and password: 'getSecret("/secrets/x")'`, o.url, status)
	case http.StatusNotFound:
		return errs.NotFound.Errorf("%s has no repo, or none for these credentials", o.url)
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return errs.Unavailable.Errorf("%s answered %d; try again", o.url, status)
	}
	return errs.CapabilityError.Errorf("%s answered %d, and not as a git server does", o.url, status)
}
