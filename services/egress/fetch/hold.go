package fetch

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/permissions"
	"github.com/itx/itx/services/egress/rules"
)

// MaxHeldBytes bounds the body or the arguments of a held call, and what is journaled of its outcome.
const MaxHeldBytes = 1 << 20

// CannotHold is the reason of the error for a call that needs approval and cannot wait for it.
const CannotHold errs.Reason = "cannot-hold"

// TooLargeToHold returns the error for a part of a call that is over [MaxHeldBytes], such as "body is".
func TooLargeToHold(what string) error {
	return errs.LimitExceeded.Errorf("the call must wait for approval, and its %s over the limit of %d MiB for that", what, MaxHeldBytes>>20).Because(CannotHold)
}

// Held is a request that waits for approval, with its whole body and with its placeholders unresolved.
type Held struct {
	// Rule is set if a rule holds it. Need is set if it is held by default.
	Rule *egressv1.Rule
	Need *egressv1.Need
	// Reason says why, for the approver.
	Reason  string
	Call    *egressv1.Call
	Options *egressv1.FetchOptions
}

// Approved is what a person has approved.
type Approved struct {
	// Call is the request as it was shown. It is nil if a gate held it.
	Call *egressv1.Call
	// Rule is the key of the rule that held it, if one did, and Approvers are those whom that rule named.
	Rule      string
	Approvers []string
}

// answers reports whether the approval was given as a rule asks.
func (a *Approved) answers(rule *egressv1.Rule) bool {
	return a != nil && a.Rule == rule.GetKey() && slices.Equal(a.Approvers, rule.GetApprovers())
}

// judge returns an error if a hop is denied, why it is held, or neither. secretPaths are those that rules match.
func (t *transfer) judge(set rules.Set, h *hop, secretPaths []string) (*Held, error) {
	origin := weburl.Origin(h.to)
	request := rules.Request{Methods: h.methods(), URL: h.to, Secrets: secretPaths}
	rule := set.Judge(request)
	switch approvedHop := t.approved != nil && !t.Sent; {
	case rule.GetVerdict() == rules.Deny:
		return nil, errs.Forbidden.Errorf("the rule %q denies %s %s%.200s", rule.GetKey(), h.method, origin, t.Used.String(h.to.EscapedPath())).
			Because(rules.Denied).With("rule", rule.GetKey())
	case rule.GetVerdict() == rules.Hold && (!approvedHop || !t.approved.answers(rule)):
		return &Held{Rule: rule, Reason: fmt.Sprintf("The rule %q holds it.", rule.GetKey())}, nil
	case approvedHop:
		t.approvedOrigin = origin
		return nil, nil
	case t.approvedOrigin != "" && t.approvedOrigin != origin && !weburl.ReadOnly(request.Methods):
		return &Held{Reason: fmt.Sprintf("An approved request to %s was redirected to another origin.", t.approvedOrigin)}, nil
	case t.approved != nil && t.approvedOrigin == origin:
		return nil, nil
	}
	if confined, _ := permissions.Subject(t.Caller()); confined == nil || set.Covers(request) || h.carriesSharedSecret() {
		return nil, nil
	}
	need := &egressv1.Need{Origin: origin, Methods: request.Methods}
	if permission, err := t.permissions.Find(t.Context, t.Caller(), need); permission != nil || err != nil {
		return nil, err
	}
	return &Held{Need: need, Reason: fmt.Sprintf("Confined code asks for %s to %s, which no rule or permission covers.", strings.Join(request.Methods, " and "), t.Used.String(h.to.Host))}, nil
}

// carriesSharedSecret reports whether an owner has pinned one of the hop's secrets to its origin. The key that itx
// makes for a webhook does not count, since the subscriber chose where it goes.
func (h *hop) carriesSharedSecret() bool {
	for _, s := range h.secrets {
		if !s.IsGenerated() {
			return true
		}
	}
	return false
}

// take completes held with the hop's request, or returns why that cannot wait.
func (held *Held) take(h *hop) error {
	err := held.copyRequest(h)
	if need := held.Need; need != nil && errs.ReasonOf(err) == CannotHold {
		return errs.From(err).Prefixf("an owner must first run `itx approvals permit --host %s --method %s`", h.to.Host, strings.Join(need.GetMethods(), ","))
	}
	return err
}

func (held *Held) copyRequest(h *hop) error {
	if h.websocket {
		return errs.Forbidden.Errorf("the request needs approval, and a WebSocket cannot wait for it. %s", held.Reason).Because(CannotHold)
	}
	body, options := h.body, proto.CloneOf(h.options)
	if h.upload != nil {
		var err error
		body, err = io.ReadAll(io.LimitReader(h.upload, MaxHeldBytes+1))
		if err != nil {
			return shard.Unmoved(err)
		}
		options.LiteralBody = true
	}
	if len(body) > MaxHeldBytes {
		return TooLargeToHold("body is")
	}
	held.Options, held.Call = options, &egressv1.Call{Method: h.method, Url: h.shown, Headers: protoHeaders(h.headers), Secrets: h.secretPaths()}
	if utf8.Valid(body) {
		held.Call.Body = string(body)
	} else {
		held.Call.BodyBase64 = body
	}
	return nil
}

func protoHeaders(headers [][2]string) (list []*egressv1.Header) {
	for _, header := range headers {
		list = append(list, &egressv1.Header{Name: header[0], Value: header[1]})
	}
	return list
}

// RequestOf returns the request that was [Held]. A webhook's delivery is signed as of now, since its receiver
// refuses an old signature.
func RequestOf(call *egressv1.Call, options *egressv1.FetchOptions, webhook bool) *Request {
	r := &Request{method: call.GetMethod(), url: call.GetUrl(), body: append([]byte(call.GetBody()), call.GetBodyBase64()...), options: options}
	for _, header := range call.GetHeaders() {
		text := header.GetValue()
		if webhook && header.GetName() == "webhook-timestamp" {
			text = strconv.FormatInt(time.Now().Unix(), 10)
		}
		r.headers = append(r.headers, [2]string{header.GetName(), text})
	}
	return r
}

// Repeatable reports whether sending a request twice does no more than sending it once.
func (c Client) Repeatable(ctx context.Context, caller *itxv1.Envelope, r *Request) (bool, error) {
	if weburl.ReadOnly(r.methods()) {
		return true, nil
	}
	x, err := c.Projects.Begin(ctx, caller, r.timeout())
	if err != nil {
		return false, err
	}
	defer x.Close()
	set, err := x.Project.Rules.Compiled()
	if err != nil {
		return false, err
	}
	h, err := prepare(x, r)
	if err != nil {
		if errs.IsTransient(err) {
			return false, err
		}
		return false, nil // It could not be sent again at all.
	}
	header := set.Judge(rules.Request{Methods: r.methods(), URL: h.to, Secrets: h.secretNames()}).GetIdempotencyHeader()
	return header != "" && r.Header(strings.ToLower(header)) != "", nil
}

// secretNames returns every path by which a rule may name a secret of h.
func (h *hop) secretNames() (names []string) {
	for _, s := range h.secrets {
		names = append(names, s.Names()...)
	}
	return names
}
