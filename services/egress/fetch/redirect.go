package fetch

import (
	"errors"
	"net/http"
	"net/url"
	"slices"

	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/scrub"
)

const (
	maxRedirects                = 20
	redirectRefused errs.Reason = "redirect"
	// returnRedirects is the mode in which the caller makes each redirect's request, so that its gates see them.
	returnRedirects = "return"
)

var (
	// credentialHeaders are dropped at a redirect to another origin, as is any header with a placeholder.
	credentialHeaders = []string{"authorization", "cookie", "proxy-authorization", "host"}
	bodyHeaders       = []string{"content-encoding", "content-language", "content-location", "content-type"}
	redirectStatuses  = []int{http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect}
)

func refuseRedirect(format string, args ...any) error {
	return errs.Forbidden.Errorf(format, args...).Because(redirectRefused)
}

// redirect returns the request that an answer redirects to, or nil if it is the final one. h was sent to from.
func redirect(h *hop, from *url.URL, answer *http.Response, used *scrub.Set) (*Request, error) {
	status, mode, location := answer.StatusCode, h.options.GetRedirect(), answer.Header.Get("Location")
	if !slices.Contains(redirectStatuses, status) || mode == "manual" || location == "" {
		return nil, nil
	}
	origin := weburl.Origin(from)
	switch {
	case mode == "error":
		return nil, refuseRedirect(`%s answered with a redirect, and the request's redirect is "error"`, origin)
	case h.options.GetRedirects() >= maxRedirects:
		return nil, errs.LimitExceeded.Errorf("the request was redirected more than %d times", maxRedirects)
	}
	to, err := weburl.Resolve(from, location)
	if err != nil {
		// The error is not quoted: it may have a part of a secret.
		return nil, refuseRedirect("%s redirects to a URL that is malformed, has a password, or is not http or https", origin)
	}
	next := *h.Request
	next.url, next.options = to.String(), proto.CloneOf(h.options)
	next.options.Redirects++
	if hasPlaceholder(placeholder.Request{URL: next.url}) {
		return nil, refuseRedirect("%s redirects to a URL with a placeholder, and only the caller may name a secret", origin)
	}
	without := func(drop func(header [2]string) bool) {
		next.headers = slices.DeleteFunc(slices.Clone(next.headers), drop)
	}
	if status == http.StatusSeeOther && h.method != http.MethodHead && !h.websocket || status <= http.StatusFound && h.method == http.MethodPost {
		next.method, next.body, next.upload = http.MethodGet, nil, nil
		without(func(header [2]string) bool { return slices.Contains(bodyHeaders, header[0]) })
	}
	if !next.replayable() {
		return nil, refuseRedirect("%s answered %d, and a body that has streamed cannot be sent again; send it whole, or to the final URL", origin, status)
	}
	if weburl.Origin(to) == origin {
		return &next, nil
	}
	if used.String(location) != location || used.String(next.url) != next.url {
		return nil, refuseRedirect("%s redirects to another origin with a secret in the URL", origin)
	}
	// The body of a signed request is data, and stays so when its signature is dropped.
	next.options.LiteralBody = h.options.GetLiteralBody() || placeholder.IsSigned(h.headers)
	without(func(header [2]string) bool {
		return slices.Contains(credentialHeaders, header[0]) || hasPlaceholder(placeholder.Request{Headers: [][2]string{header}})
	})
	if !next.options.GetLiteralBody() && hasPlaceholder(placeholder.Request{Headers: next.headers, Body: next.body}) {
		return nil, refuseRedirect("%s redirects to %s, and the request's body has a secret", origin, weburl.Origin(to))
	}
	return &next, nil
}

// returnRedirect returns a response that has only the request which a redirect leads to.
func (t *transfer) returnRedirect(r *Request) (*Response, error) {
	if t.Used.String(r.url) != r.url {
		return nil, refuseRedirect("the server redirects to a URL with a secret, which cannot be shown to a gate")
	}
	headers := slices.Clip(r.headers)
	if r.websocket {
		headers = append(headers, upgradeHeader)
	}
	if t.approvedOrigin != "" && !weburl.ReadOnly(r.methods()) {
		headers = append(headers, [2]string{approvedOriginHeader, t.approvedOrigin})
	}
	return &Response{exchange: t.Exchange, raw: t.body, body: http.NoBody, short: true, head: &egressv1.FetchResponse{
		Status: t.status, Requests: t.requests,
		Next: &egressv1.FetchRequest{
			Method: r.method, Url: r.url, Headers: protoHeaders(headers), Body: r.body,
			LiteralBody: r.options.GetLiteralBody(), TimeoutMs: r.options.GetTimeoutMs(),
		},
	}}, nil
}

// hasPlaceholder reports whether the parts of a request have a placeholder, well-formed or not.
func hasPlaceholder(parts placeholder.Request) bool {
	_, err := placeholder.Rewrite(parts, func(placeholder.Placeholder) (string, error) { return "", errors.ErrUnsupported })
	return err != nil
}
