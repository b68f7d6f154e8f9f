package e2e

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"io"
	"log"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/http"
	"net/http/httptest"
	"net/mail"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/fakemodel"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

// A mailbox is an SMTP session that needs a password, and that refuses its first message with a temporary error.
type mailbox struct {
	arrived  chan<- *mail.Message
	deferred *atomic.Bool
	known    bool
}

func (*mailbox) Reset()                               {}
func (*mailbox) Logout() error                        { return nil }
func (*mailbox) AuthMechanisms() []string             { return []string{sasl.Plain} }
func (*mailbox) Rcpt(string, *smtp.RcptOptions) error { return nil }

func (m *mailbox) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, user, password string) error {
		m.known = user == "agent" && password == "smtp-password"
		if !m.known {
			return smtp.ErrAuthFailed
		}
		return nil
	}), nil
}

func (m *mailbox) Mail(string, *smtp.MailOptions) error {
	if !m.known {
		return smtp.ErrAuthRequired
	}
	return nil
}

func (m *mailbox) Data(r io.Reader) error {
	raw, err := io.ReadAll(r)
	if !m.deferred.Swap(true) {
		return &smtp.SMTPError{Code: 451, Message: "Try again later"}
	}
	message, malformed := mail.ReadMessage(strings.NewReader(string(raw)))
	m.arrived <- message
	return errors.Join(err, malformed)
}

// connectEmail connects a project to a new SMTP server, which takes a password only over TLS if it has a certificate.
// It returns the mail that arrives there, and the function that signs a mail and posts it to the hook.
func connectEmail(t *testing.T, p *Project, scheme string, config *tls.Config) (<-chan *mail.Message, func(secret string, lines ...string) Reply) {
	arrived, deferred := make(chan *mail.Message, 8), new(atomic.Bool)
	server := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return &mailbox{arrived: arrived, deferred: deferred}, nil }))
	server.TLSConfig, server.AllowInsecureAuth, server.ErrorLog = config, config == nil, log.New(io.Discard, "", 0)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	if scheme == "smtps" {
		listener = tls.NewListener(listener, config)
	}
	go server.Serve(listener) //nolint:errcheck // It ends when it is closed.
	t.Cleanup(func() { _ = server.Close() })

	hook := p.Invoke(t, []string{"channels", "connect"}, Object{
		"kind": "email", "name": "desk", "secrets": Object{"signingSecret": "mail-secret", "smtpPassword": "smtp-password"},
		"smtp":         Object{"url": scheme + "://" + listener.Addr().String(), "from": "Desk <desk@example.com>", "username": "agent"},
		"allowSenders": []string{"*@example.org"}, "agent": Object{"allow": [][]string{}},
	}).OK(t).Get("result.hookUrl").Str
	return arrived, func(secret string, lines ...string) Reply {
		body, timestamp := strings.Join(lines, "\r\n"), strconv.FormatInt(time.Now().Unix(), 10)
		return postHook(t, p, hook, body, "webhook-id", "msg_1", "webhook-timestamp", timestamp,
			"webhook-signature", "v1,old v1,"+base64.StdEncoding.EncodeToString(hmacOf(secret, "msg_1."+timestamp+"."+body)))
	}
}

func TestMailLeavesOverTLSAndPastTheRules(t *testing.T) {
	t.Parallel()
	trusted := httptest.NewTLSServer(http.NotFoundHandler()) // It is there for its certificate.
	defer trusted.Close()
	d := deploy(t, topology.Config{Shape: topology.Single, Args: withModel("openai"), Env: []string{trustVariable(t, trusted)}})
	for _, scheme := range []string{"smtp", "smtps"} {
		p := d.NewProject(t)
		arrived, send := connectEmail(t, p, scheme, &tls.Config{Certificates: trusted.TLS.Certificates, MinVersion: tls.VersionTLS12})
		send("mail-secret", "From: buyer@example.org", "Message-ID: <1@example.org>", "", "Hello").OK(t)
		assert.Equal(t, "<buyer@example.org>", receive(t, arrived).Header.Get("To"))

		p.Invoke(t, []string{"egress", "setRules"}, []Object{{"key": "nothing", "match": Object{}, "verdict": "deny"}}).OK(t)
		send("mail-secret", "From: buyer@example.org", "References: <1@example.org>", "", "Hello again").OK(t)
		a := Agent{p.Caller, p.Get(t, "/v1/streams/"+p.ID+"?prefix=/agents/").OK(t).Get("streams.0.path").Str}
		assert.Contains(t, a.Await(t, "delivery-settled", 3).Get("error").Str, `the rule "nothing"`)
	}
}

func TestEmailRoutesAThreadToAnAgent(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		const answer = "Bcc: everyone@example.net\r\n.\r\nGrüße"
		m := scriptModel(t, p, func(fakemodel.Request) fakemodel.Reply { return fakemodel.Reply{Text: answer} })
		arrived, send := connectEmail(t, p, "smtp", nil)
		first := []string{
			"From: Buyer <Buyer@example.org>", "Reply-To: other@example.net", "Message-ID: <1@example.org>", "Subject: =?utf-8?q?Caf=C3=A9=0D=0ABcc:_x@example.net?=",
			"Content-Type: text/plain; charset=iso-8859-1", "Content-Transfer-Encoding: quoted-printable", "", "O=F9 est ma commande?",
		}
		send("wrong", first...).Fails(t, errs.Unauthenticated)
		send("mail-secret", "From: someone@example.org.example.net", "", "a stranger").OK(t)
		send("mail-secret", "From: buyer@example.org", "Auto-Submitted: auto-replied", "", "out of office").OK(t)
		send("mail-secret", "not a mail").OK(t)
		send("mail-secret", first...).OK(t)
		send("mail-secret", first...).OK(t)

		reply := receive(t, arrived)
		assert.Contains(t, m.Requests()[0].Last().Text, "Où est ma commande?")
		subject, err := new(mime.WordDecoder).DecodeHeader(reply.Header.Get("Subject"))
		require.NoError(t, err)
		assert.Equal(t, "Re: Café Bcc: x@example.net", subject)
		assert.Equal(t, "<Buyer@example.org>", reply.Header.Get("To"))
		assert.Equal(t, "<1@example.org>", reply.Header.Get("In-Reply-To"))
		assert.Empty(t, reply.Header.Get("Bcc"))
		body, err := io.ReadAll(quotedprintable.NewReader(reply.Body))
		require.NoError(t, err)
		assert.Equal(t, answer, strings.TrimSpace(string(body)))

		send("mail-secret", "From: buyer@example.org", "Message-ID: <2@example.org>", "In-Reply-To: "+reply.Header.Get("Message-Id"), "", "Thanks").OK(t)
		assert.Equal(t, "<2@example.org>", receive(t, arrived).Header.Get("In-Reply-To"))
		send("mail-secret", "From: buyer@example.org", "Message-ID: <3@example.org>", "References: <1@example.org> <2@example.org>", "", "One more").OK(t)
		assert.Equal(t, "<1@example.org> <2@example.org> <3@example.org>", receive(t, arrived).Header.Get("References"))
		require.Len(t, m.Requests(), 3)
		assert.Len(t, m.Requests()[2].Messages, 5, "it is one conversation")
		send("mail-secret", "From: colleague@example.org", "References: <1@example.org>", "", "What did they say?").OK(t)
		receive(t, arrived)
		assert.Len(t, m.Requests()[3].Messages, 1, "another sender has another agent")
	})
}
