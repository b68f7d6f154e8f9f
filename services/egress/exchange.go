package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/outbound"
	"github.com/itx/itx/services/egress/rules"
	"github.com/itx/itx/services/egress/scrub"
	"github.com/itx/itx/services/egress/weburl"
)

// maxInFlight is how many requests one project may have open.
const maxInFlight = 4096

// An exchange is one request with its redirects, from its rules to the end of its response.
type exchange struct {
	service *Service
	project *project
	caller  *itxv1.Envelope
	route   *outbound.Route

	ctx     context.Context
	cancel  context.CancelCauseFunc
	timeout time.Duration
	idle    *time.Timer
	closed  sync.Once

	// approved, if set, is the call that a person approved, which no rule holds again.
	approved *egressv1.Call
	used     scrub.Set
	// sent says that something may have reached a server, and status is the last that one answered with.
	sent   bool
	status int
	body   io.Closer
}

// begin returns an exchange that the caller must close.
func (s *Service) begin(ctx context.Context, p *project, caller *itxv1.Envelope, timeout time.Duration) (*exchange, error) {
	if p.inFlight.Add(1) > maxInFlight {
		p.inFlight.Add(-1)
		return nil, errs.LimitExceeded.Errorf("the project has %d requests open, which is the limit; read or cancel their responses", maxInFlight)
	}
	x := &exchange{service: s, project: p, caller: caller, timeout: timeout, route: s.network.Route(p.id, caller.GetOrigin().GetSlug())}
	x.ctx, x.cancel = context.WithCancelCause(ctx)
	x.idle = time.AfterFunc(timeout, func() { x.cancel(errs.Timeout.Errorf("the request made no progress for %v", timeout)) })
	return x, nil
}

func (x *exchange) progress() {
	if x.ctx.Err() == nil {
		x.idle.Reset(x.timeout)
	}
}

func (x *exchange) close() {
	x.closed.Do(func() {
		x.discardBody()
		x.cancel(nil)
		x.idle.Stop()
		x.project.inFlight.Add(-1)
	})
}

func (x *exchange) discardBody() {
	if x.body != nil {
		_ = x.body.Close() // It was only read.
		x.body = nil
	}
}

// A stop is a request that a rule holds.
type stop struct {
	*hop
	rule *egressv1.Rule
}

// run sends a request and follows its redirects. It returns the response, or the request at which a rule stopped it.
func (x *exchange) run(r *request) (_ *response, _ *stop, err error) {
	defer func() {
		if err != nil && x.sent {
			err = shard.Unmoved(x.scrubbed(err))
		}
	}()
	set, err := x.project.ruleSet()
	if err != nil {
		return nil, nil, err
	}
	var named []string
	for {
		h, err := x.prepare(r)
		if err != nil {
			return nil, nil, err
		}
		// A server's redirect may put a secret in the URL itself.
		carries := x.sent && x.used.String(r.url) != r.url
		if !carries {
			named = nil
		}
		for _, s := range h.secrets {
			named = append(named, s.path(), s.info().GetPath())
		}
		rule := set.Judge(rules.Request{Methods: r.methods(), URL: h.to, Secrets: named})
		switch err := x.check(h); {
		case err != nil:
			return nil, nil, err
		case rule.GetVerdict() == rules.Deny:
			return nil, nil, errs.Forbidden.Errorf("the rule %q denies %s %s%.200s", rule.GetKey(), r.method, weburl.Origin(h.to), x.used.String(h.to.EscapedPath())).
				Because(reasonDenied).With("rule", rule.GetKey())
		case rule.GetVerdict() != rules.Hold || x.approved != nil && !x.sent:
		case carries:
			return nil, nil, errs.Forbidden.Errorf("the rule %q holds a redirect whose URL has a secret, which cannot be shown to an approver", rule.GetKey()).Because(reasonCannotHold)
		default:
			return nil, &stop{h, rule}, nil
		}
		answer, from, err := x.send(h)
		if err != nil {
			return nil, nil, err
		}
		if r, err = x.redirect(h, from, answer); r == nil {
			if err != nil {
				return nil, nil, err
			}
			response, err := x.respond(h, answer)
			return response, nil, err
		}
		x.discardBody()
	}
}

// check returns an error unless what was read for an exchange's first hop still holds.
func (x *exchange) check(h *hop) error {
	switch {
	case x.sent:
		return nil
	case x.approved != nil && !slices.Equal(h.secretPaths(), x.approved.GetSecrets()):
		return errs.Forbidden.Errorf("the request would now carry other secrets than those that were approved; make it again").Because(reasonUnknownSecret)
	}
	return x.project.tenure.Check()
}

// send makes one hop, with access tokens that are good. It returns the answer, and the URL as it was sent.
func (x *exchange) send(h *hop) (*http.Response, *url.URL, error) {
	h, renewed, err := x.renewTokens(h, (*secret).needsToken)
	if err != nil {
		return nil, nil, err
	}
	answer, from, err := x.roundTrip(h)
	if err != nil || answer.StatusCode != http.StatusUnauthorized || renewed || len(h.tokens) == 0 {
		return answer, from, err
	}
	// A body that has streamed cannot be sent again, but the caller's next request will have a good token.
	if h, _, err = x.renewTokens(h, func(*secret) bool { return true }); err != nil || !h.replayable() {
		return answer, from, err
	}
	x.discardBody()
	return x.roundTrip(h)
}

// renewTokens replaces the access tokens of a hop that are stale, and reports whether any was.
func (x *exchange) renewTokens(h *hop, stale func(*secret) bool) (_ *hop, renewed bool, err error) {
	for _, path := range h.tokens {
		if s := h.secrets[path]; stale(s) {
			if renewed, err = true, x.service.renew(x.ctx, x.route, s); err != nil {
				return nil, false, err
			}
		}
	}
	if !renewed {
		return h, false, nil
	}
	// A secret that was set meanwhile may have other pins, or no token yet.
	next, err := x.prepare(h.request)
	if err == nil {
		err = x.check(next)
	}
	if err == nil {
		next, _, err = x.renewTokens(next, func(s *secret) bool { return s.material.GetAccessToken() == "" })
	}
	return next, true, err
}

func (x *exchange) roundTrip(h *hop) (*http.Response, *url.URL, error) {
	out, err := x.substitute(h)
	if err != nil {
		return nil, nil, err
	}
	var transport http.RoundTripper = x.route.Pooled
	if x.approved != nil {
		transport = x.route.Once
	} else if h.websocket {
		transport = outbound.WebSocket{Transport: transport, Messages: x.watch(h.upload, "request"), Answered: x.progress, Interval: min(x.timeout/3, time.Minute)}
	}
	answer, err := transport.RoundTrip(out)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); !untrusted && !errors.Is(err, outbound.ErrNotSent) {
		x.sent = true
		for _, s := range h.secrets {
			x.service.usage.add(x.project.id, s.path(), uses{1, time.Now()})
		}
	}
	if err != nil {
		return nil, nil, x.failure(err, "the request to "+weburl.Origin(h.to))
	}
	x.progress()
	x.status, x.body = answer.StatusCode, answer.Body
	return answer, out.URL, nil
}

// failure returns an error of the network as the caller sees it.
func (x *exchange) failure(err error, what string) error {
	if cause := context.Cause(x.ctx); cause != nil {
		err = errs.From(cause)
	}
	if known, ok := errors.AsType[*errs.Error](err); ok {
		return known.Prefixf("%s", what)
	}
	code := errs.Unavailable
	if slow, ok := errors.AsType[net.Error](err); ok && slow.Timeout() {
		code = errs.Timeout
	}
	failed := code.Errorf("%s failed: %.500s", what, x.used.String(err.Error()))
	if !x.sent && errors.Is(err, outbound.ErrNotSent) {
		return failed.Because(errs.NotSent)
	}
	return failed
}

// scrubbed returns an error whose message may quote a server, with no secret in it.
func (x *exchange) scrubbed(err error) error {
	known, ok := errors.AsType[*errs.Error](err)
	if !ok {
		return err
	}
	return &errs.Error{Code: known.Code, Message: strings.ToValidUTF8(x.used.String(known.Message), "?"), Details: known.Details}
}

// watch returns a body whose reads are the exchange's progress, and which fails past the limit.
func (x *exchange) watch(body io.Reader, of string) io.Reader {
	return &watched{x: x, body: body, of: of}
}

type watched struct {
	x    *exchange
	body io.Reader
	of   string
	read int64
}

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.body.Read(p)
	if w.read += int64(n); w.read > maxStreamBytes {
		n, err = 0, errs.LimitExceeded.Errorf("the %s's body is over the limit of %d GiB", w.of, maxStreamBytes>>30)
	}
	if err == nil {
		w.x.progress()
	} else if known, ok := errors.AsType[*errs.Error](err); ok {
		w.x.cancel(known) // The transport would report only that its connection broke.
	}
	return n, err
}
