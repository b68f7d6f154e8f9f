package fetch

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/exchange"
	"github.com/itx/itx/services/egress/rules"
	"github.com/itx/itx/services/egress/secrets"
)

// maxPlaceholders bounds how much a request can grow, and how many secrets it can make egress read.
const maxPlaceholders = 256

var errTooManyPlaceholders error = errs.LimitExceeded.Errorf("the request has more than %d placeholders", maxPlaceholders)

// A hop is a request whose secrets are resolved, and allowed at its origin and in their places.
type hop struct {
	*Request
	// to is the URL with [rules.Secret] for each placeholder, whose own slashes must not count as the path's.
	to *url.URL
	// shown is the URL as it is dialed, or if it has placeholders, as it was written.
	shown   string
	secrets map[string]*secrets.Secret // by the path that the request gives
	// tokens are the paths of the secrets whose OAuth access token is used.
	tokens []string
	inBody bool // says that the body has a placeholder
}

// prepare resolves the secrets of a request, and refuses it if any placeholder cannot be filled.
func prepare(x *exchange.Exchange, r *Request) (*hop, error) {
	var found []placeholder.Placeholder
	masked, err := r.rewrite(!r.options.GetLiteralBody(), func(p placeholder.Placeholder) (string, error) {
		found = append(found, p)
		if len(found) > maxPlaceholders {
			return "", errTooManyPlaceholders
		}
		return rules.Secret, nil
	})
	if err != nil {
		return nil, err
	}
	h := &hop{Request: r, shown: r.url, secrets: map[string]*secrets.Secret{}}
	if h.to, err = weburl.Parse(masked.URL); err != nil {
		return nil, err
	}
	if masked.URL == r.url {
		h.shown = h.to.String()
	}
	for _, header := range r.headers {
		// With another Host, a shared front end would pass the request to a server that no pin or rule has seen.
		if header[0] == "host" && !strings.EqualFold(header[1], h.to.Host) {
			return nil, errs.BadRequest.Errorf("the Host header must be the URL's host; leave it out")
		}
	}
	for _, p := range found {
		if err := h.resolve(x, p); err != nil {
			return nil, err
		}
	}
	return h, nil
}

// resolve adds a placeholder's secret to h, if it may go where the placeholder stands.
func (h *hop) resolve(x *exchange.Exchange, p placeholder.Placeholder) (err error) {
	s := h.secrets[p.Path]
	if s == nil {
		s, err = x.Secret(p.Path, h.to)
		if err != nil {
			return err
		}
		h.secrets[p.Path] = s
	}
	if err := s.CheckPlace(p.Place); err != nil {
		return err
	}
	if p.Field == "" && s.Renewable() && !slices.Contains(h.tokens, p.Path) {
		h.tokens = append(h.tokens, p.Path)
	}
	if err := s.CheckConnected(x.Context, x.Caller()); err != nil {
		return err
	}
	h.inBody = h.inBody || p.Place == placeholder.Body
	_, err = s.Text(p.Field)
	return err
}

// secretPaths returns the absolute path of each secret of h, in order.
func (h *hop) secretPaths() (paths []string) {
	for _, s := range h.secrets {
		paths = append(paths, s.Path())
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}

// substitute returns h as it is sent. From then on its secrets are scrubbed from all that the exchange returns.
func substitute(x *exchange.Exchange, h *hop) (*http.Request, error) {
	parts, to := placeholder.Request{URL: h.url, Headers: h.headers, Body: h.body}, h.to
	if len(h.secrets) > 0 {
		var err error
		if parts, err = h.rewrite(h.inBody, func(p placeholder.Placeholder) (string, error) { return h.fill(x, p) }); err != nil {
			return nil, err
		}
		if parts.URL != h.url {
			if to, err = weburl.Parse(parts.URL); err != nil {
				return nil, err
			}
		}
	}
	if placeholder.Unquote(parts.URL) != parts.URL {
		unquoted := *to
		unquoted.RawPath, unquoted.RawQuery = placeholder.Unquote(to.EscapedPath()), placeholder.Unquote(to.RawQuery)
		unquoted.Path, to = placeholder.Unquote(to.Path), &unquoted
	}
	out := (&http.Request{Method: h.method, URL: to, Header: make(http.Header, len(parts.Headers)+3)}).WithContext(x.Context)
	for _, header := range parts.Headers {
		if !httpguts.ValidHeaderFieldValue(header[1]) {
			return nil, errs.Forbidden.Errorf("a secret in the header %s has a line break or another control character; set it again without", header[0]).Because(placeholder.Reason)
		}
		out.Header.Add(header[0], placeholder.Unquote(header[1]))
	}
	if h.upload != nil && !h.websocket {
		out.Body, out.ContentLength = io.NopCloser(x.Watch(h.upload, "request")), max(h.length, 0)
	} else if len(parts.Body) > 0 {
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(parts.Body)), nil }
		out.Body, _ = out.GetBody()
		out.ContentLength = int64(len(parts.Body))
	}
	if out.Header["Range"] != nil { // A part of a compressed body cannot be decoded.
		out.Header.Set("Accept-Encoding", "identity")
	}
	for _, s := range h.secrets {
		if s.Info().GetAws() != nil {
			out.URL = new(*to)
			if err := s.SignAWS(out, parts.Body, h.upload != nil && !h.websocket); err != nil {
				return nil, err
			}
		}
	}
	for _, header := range defaultHeaders {
		if out.Header[header[0]] == nil {
			out.Header[header[0]] = []string{header[1]}
		}
	}
	return out, nil
}

// checkAccount returns an error with a link, if an answer says that the hop's account must be connected again. The
// token must have been sent as tokens are, or a caller could get a link to replace the account by spoiling the header.
func (h *hop) checkAccount(x *exchange.Exchange, answer *http.Response) error {
	if answer.StatusCode != http.StatusUnauthorized && answer.StatusCode != http.StatusForbidden {
		return nil
	}
	sent := slices.DeleteFunc(slices.Clone(h.headers), func(header [2]string) bool { return header[0] != "authorization" })
	for path, s := range h.secrets {
		if len(sent) == 1 && strings.EqualFold(sent[0][1], "Bearer "+placeholder.Placeholder{Function: placeholder.GetSecret, Path: path}.String()) {
			return s.CheckAnswer(x.Context, x.Caller(), answer)
		}
	}
	return nil
}

var defaultHeaders = [...][2]string{{"Accept", "*/*"}, {"Accept-Encoding", "gzip"}, {"User-Agent", "itx"}}

func (h *hop) fill(x *exchange.Exchange, p placeholder.Placeholder) (string, error) {
	filled, err := h.secrets[p.Path].Text(p.Field)
	if err != nil {
		return "", err
	}
	x.Used.Add(filled.Needle)
	if p.Function == placeholder.SignWebhook {
		return filled.SignWebhook(h.headers, h.body, h.upload != nil)
	}
	return filled.Plain, nil
}
