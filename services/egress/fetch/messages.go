package fetch

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/exchange"
	"github.com/itx/itx/services/egress/outbound"
	"github.com/itx/itx/services/egress/rules"
	"github.com/itx/itx/services/egress/scrub"
	"github.com/itx/itx/services/egress/secrets"
)

// messageSecrets fills in the placeholders in a WebSocket's messages, and scrubs their secrets from all that comes back.
type messageSecrets struct {
	x *exchange.Exchange
	h *hop
	// sent is only outgoing's. used is made anew from it for each secret, so that incoming needs no lock.
	sent []*scrub.Secret
	used atomic.Pointer[scrub.Set]
}

// withMessageSecrets returns a socket whose messages may have placeholders, unless the request says that its body is data.
func (h *hop) withMessageSecrets(x *exchange.Exchange, socket outbound.WebSocket) outbound.WebSocket {
	if !h.options.GetLiteralBody() {
		m := &messageSecrets{x: x, h: h}
		socket.Outgoing, socket.Incoming = m.outgoing, m.incoming
	}
	return socket
}

func (m *messageSecrets) outgoing(message []byte) ([]byte, error) {
	count := 0
	return placeholder.RewriteMessage(message, func(p placeholder.Placeholder) (string, error) {
		if count++; count > maxPlaceholders {
			return "", errTooManyPlaceholders
		}
		s, err := m.secret(p)
		if err != nil {
			return "", err
		}
		text, err := s.Text(p.Field)
		if err != nil {
			return "", err
		}
		if !slices.Contains(m.sent, text.Needle) {
			m.sent = append(m.sent, text.Needle)
			used := new(scrub.Set)
			for _, needle := range m.sent {
				used.Add(needle)
			}
			m.used.Store(used)
		}
		s.CountUse()
		return text.Plain, nil
	})
}

// secret returns the secret of a placeholder, if a request with it in its body could go to the socket's URL unasked.
func (m *messageSecrets) secret(p placeholder.Placeholder) (*secrets.Secret, error) {
	for renewed := false; ; renewed = true {
		s, err := m.x.Secret(p.Path, m.h.to)
		if err != nil {
			return nil, err
		}
		set, err := m.x.Project.Rules.Compiled()
		if err := cmp.Or(err, m.x.Project.Tenure.Check(), s.CheckPlace(p.Place), s.CheckConnected(m.x.Context, m.x.Caller())); err != nil {
			return nil, err
		}
		switch rule := set.Judge(rules.Request{Methods: m.h.methods(), URL: m.h.to, Secrets: s.Names()}); {
		case rule.GetVerdict() == rules.Deny || rule.GetVerdict() == rules.Hold:
			return nil, errs.Forbidden.Errorf("the rule %q does not let the secret %s go in this WebSocket's messages", rule.GetKey(), p.Path).Because(rules.Denied).With("rule", rule.GetKey())
		case renewed || p.Field != "" || !s.Renewable() || !s.NeedsToken():
			return s, nil
		}
		if err := s.Renew(m.x.Context, m.x.Route.Pooled); err != nil {
			return nil, err
		}
	}
}

func (m *messageSecrets) incoming(text string) string {
	if used := m.used.Load(); used != nil {
		return used.String(text)
	}
	return text
}
