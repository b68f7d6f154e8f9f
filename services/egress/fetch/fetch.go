// Package fetch sends HTTP requests. Each hop has its secrets resolved, is judged by the rules, has its
// placeholders filled in and is sent, in that order. The response is scrubbed of the secrets.
package fetch

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/exchange"
	"github.com/itx/itx/services/egress/outbound"
	"github.com/itx/itx/services/egress/permissions"
	"github.com/itx/itx/services/egress/secrets"
)

// A Client sends requests for the projects that this replica holds.
type Client struct {
	Projects    *exchange.Projects
	Permissions *permissions.Store
}

// A Result is how far a request got. Unless there is an error, either Response or Held is set.
type Result struct {
	// Response must be closed.
	Response *Response
	// Held is the request, or a redirect of it, that waits for approval. It was not sent.
	Held *Held
	// Sent says that something may have reached a server. Status is the last one received, or 0.
	Sent   bool
	Status int32
	// Requests are the hops that were sent, if a script made the request. A Response has them in its head too.
	Requests []*egressv1.SentRequest
}

// Do sends a request and follows its redirects. Sent, Status and Requests are set even if it fails. approved is set
// if a person has approved the request, which is then never sent twice on a broken connection. A rule can still
// deny it, and another rule, or a redirect, can have it held again.
func (c Client) Do(ctx context.Context, caller *itxv1.Envelope, r *Request, approved *Approved) (result Result, err error) {
	x, err := c.Projects.Begin(ctx, caller, r.timeout())
	if err != nil {
		return result, err
	}
	t := transfer{Exchange: x, permissions: c.Permissions, approved: approved, approvedOrigin: r.approvedOrigin}
	defer func() {
		if result.Response == nil {
			t.discardBody()
			x.Close()
		}
	}()
	result.Response, result.Held, err = t.run(r)
	result.Sent, result.Status, result.Requests = x.Sent, t.status, t.requests
	if !x.Sent {
		return result, err
	}
	if known, ok := errors.AsType[*errs.Error](err); ok { // The message may quote the server.
		err = &errs.Error{Code: known.Code, Message: strings.ToValidUTF8(x.Used.String(known.Message), "?"), Details: known.Details}
	}
	return result, shard.Unmoved(err)
}

// A transfer is an exchange that is following the hops of a request.
type transfer struct {
	*exchange.Exchange
	permissions *permissions.Store
	// approved is set if a person approved the first hop. approvedOrigin is where an approved hop went.
	approved       *Approved
	approvedOrigin string
	// asked is the range that the last hop asked for, if it was widened.
	asked    *byteRange
	requests []*egressv1.SentRequest
	// status and body are those of the last answer.
	status int32
	body   io.Closer
}

func (t *transfer) discardBody() {
	if t.body != nil {
		_ = t.body.Close() // It was only read.
		t.body = nil
	}
}

func (t *transfer) run(r *Request) (*Response, *Held, error) {
	set, err := t.Project.Rules.Compiled()
	if err != nil {
		return nil, nil, err
	}
	var secretPaths []string
	for {
		h, err := prepare(t.Exchange, r)
		if err == nil {
			err = t.check(h)
		}
		if err != nil {
			return nil, nil, err
		}
		// A redirect may put a secret's text in the URL. Rules then still match the earlier hops' secrets.
		secretInURL := t.Sent && t.Used.String(r.url) != r.url
		if !secretInURL {
			secretPaths = nil
		}
		secretPaths = append(secretPaths, h.secretNames()...)
		switch held, err := t.judge(set, h, secretPaths); {
		case err != nil:
			return nil, nil, err
		case held != nil && secretInURL:
			return nil, nil, errs.Forbidden.Errorf("a redirect needs approval, and its URL has a secret, which cannot be shown to an approver").Because(CannotHold)
		case held != nil:
			return nil, held, held.take(h)
		}
		answer, from, err := t.send(h)
		if err != nil {
			return nil, nil, err
		}
		r, err = redirect(h, from, answer, &t.Used)
		if err != nil {
			return nil, nil, err
		}
		if r == nil {
			response, err := t.newResponse(h, answer)
			return response, nil, err
		}
		if r.options.GetRedirect() == returnRedirects {
			response, err := t.returnRedirect(r)
			return response, nil, err
		}
		t.discardBody()
	}
}

// check runs before the first hop is sent. It fails if the project has moved, since its rules and secrets may
// then be stale, or if an approved request now resolves to other secrets.
func (t *transfer) check(h *hop) error {
	switch {
	case t.Sent:
		return nil
	case t.approved != nil && t.approved.Call != nil && !slices.Equal(h.secretPaths(), t.approved.Call.GetSecrets()):
		return errs.Forbidden.Errorf("the request would now carry other secrets than those that were approved; make it again").Because(secrets.Unknown)
	}
	return t.Project.Tenure.Check()
}

// send makes one hop. It renews OAuth tokens first if they are stale, or else once after a 401.
// It returns the answer, and the URL as it was sent.
func (t *transfer) send(h *hop) (*http.Response, *url.URL, error) {
	h, renewed, err := t.renewTokens(h, (*secrets.Secret).NeedsToken)
	if err != nil {
		return nil, nil, err
	}
	answer, from, err := t.roundTrip(h)
	if err != nil || answer.StatusCode != http.StatusUnauthorized || renewed || len(h.tokens) == 0 {
		return answer, from, err
	}
	// A body that has streamed cannot be sent again, but the caller's next request will have a good token.
	h, _, err = t.renewTokens(h, func(*secrets.Secret) bool { return true })
	if err != nil || !h.replayable() {
		return answer, from, err
	}
	t.discardBody()
	return t.roundTrip(h)
}

// renewTokens renews the hop's stale access tokens. If there were any, it returns the hop prepared again.
func (t *transfer) renewTokens(h *hop, stale func(*secrets.Secret) bool) (_ *hop, renewed bool, _ error) {
	for _, path := range h.tokens {
		if s := h.secrets[path]; stale(s) {
			renewed = true
			if err := s.Renew(t.Context, t.Route.Pooled); err != nil {
				return nil, false, err
			}
		}
	}
	if !renewed {
		return h, false, nil
	}
	// A secret that was set meanwhile may have other pins, or no token yet.
	next, err := prepare(t.Exchange, h.Request)
	if err == nil {
		err = t.check(next)
	}
	if err == nil {
		next, _, err = t.renewTokens(next, (*secrets.Secret).LacksToken)
	}
	return next, true, err
}

func (t *transfer) roundTrip(h *hop) (*http.Response, *url.URL, error) {
	if len(h.secrets) > 0 || !t.Used.Empty() {
		h, t.asked = widen(h)
	}
	out, err := substitute(t.Exchange, h)
	if err != nil {
		return nil, nil, err
	}
	var transport http.RoundTripper = t.Route.Pooled
	if t.approved != nil && !h.websocket {
		transport = t.Route.Once
	} else if h.websocket {
		transport = h.withMessageSecrets(t.Exchange, outbound.WebSocket{
			Transport: transport, Messages: t.Watch(h.upload, "request"), OnPong: t.Progress, PingInterval: min(h.timeout()/3, time.Minute),
		})
	}
	answer, err := transport.RoundTrip(out)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); !untrusted && !outbound.NeverConnected(err) {
		t.Sent = true
		for _, s := range h.secrets {
			s.CountUse()
		}
		t.report(h, answer)
	}
	if err != nil {
		return nil, nil, t.Failure(err, "the request to "+weburl.Origin(h.to))
	}
	t.Progress()
	t.status, t.body = int32(answer.StatusCode), answer.Body //nolint:gosec // Three digits.
	return answer, out.URL, h.checkAccount(t.Exchange, answer)
}

// report notes a hop that was sent, for the trace of a script or of a confined token's call. answer is nil if none came.
func (t *transfer) report(h *hop, answer *http.Response) {
	if caller := t.Caller(); caller.GetCallKey() == "" && caller.GetExecutionId() == "" && !auth.IsConfined(auth.Asker(caller).GetGrant()) {
		return
	}
	sent := &egressv1.SentRequest{Method: h.method, Url: t.clean(h.shown), Secrets: h.secretPaths()}
	if answer != nil {
		sent.Status = int32(answer.StatusCode) //nolint:gosec // Three digits.
	}
	t.requests = append(t.requests, sent)
}

// clean returns a text that may come from a server, scrubbed and in valid UTF-8.
func (t *transfer) clean(text string) string {
	return strings.ToValidUTF8(t.Used.String(text), "\uFFFD")
}
