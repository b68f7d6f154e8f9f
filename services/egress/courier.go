package egress

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/smtp"
	"net/textproto"
	"net/url"
	"slices"
	"strings"
	"time"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/address"
	"github.com/itx/itx/services/egress/rules"
	"github.com/itx/itx/services/egress/weburl"
)

// mailTimeout bounds the whole of an SMTP session.
const mailTimeout = time.Minute

// courier is the door of the channels.
type courier struct {
	egressv1.UnsafeCourierServiceServer
	s *Service
}

func (c courier) Verify(ctx context.Context, asked *egressv1.VerifyRequest) (*egressv1.VerifyResponse, error) {
	p, err := c.s.project(ctx, asked.GetNamespace())
	if err != nil {
		return nil, err
	}
	found, err := c.s.secret(ctx, p, asked.GetSecret())
	if err != nil || found == nil || found.unopened != nil {
		return &egressv1.VerifyResponse{}, err
	}
	material, err := found.text("")
	if err != nil {
		return nil, err
	}
	wanted := material.plain
	switch asked.GetScheme() {
	case "hmac":
		mac := hmac.New(sha256.New, []byte(material.plain))
		mac.Write(asked.GetBody())
		wanted = hex.EncodeToString(mac.Sum(nil))
	case "webhook":
		signed := &request{body: asked.GetBody()}
		for _, header := range asked.GetHeaders() {
			signed.headers = append(signed.headers, [2]string{header.GetName(), header.GetValue()})
		}
		if wanted, err = signature(signed, material.plain); err != nil {
			return nil, err
		}
	}
	hash := sha256.Sum256([]byte(wanted))
	return &egressv1.VerifyResponse{Valid: wanted != "" && slices.ContainsFunc(asked.GetProofs(), func(proof string) bool {
		shown := sha256.Sum256([]byte(proof))
		return hmac.Equal(shown[:], hash[:])
	})}, p.tenure.Check()
}

func (c courier) SendMail(ctx context.Context, mail *egressv1.SendMailRequest) (*egressv1.SendMailResponse, error) {
	p, err := c.s.admitted(ctx)
	if err != nil {
		return nil, err
	}
	x, err := c.s.begin(ctx, p, auth.From(ctx), mailTimeout)
	if err != nil {
		return nil, err
	}
	defer x.close()
	scheme, host, _ := strings.Cut(mail.GetUrl(), "://")
	to, err := weburl.Parse("https://" + host)
	if err != nil {
		return nil, err
	}
	login, err := x.admitMail(to, mail)
	if err != nil {
		return nil, err
	}
	if err := x.sendMail(to, scheme == "smtps", login, mail); err != nil {
		return nil, shard.Unmoved(x.mailFailure(err, to))
	}
	return &egressv1.SendMailResponse{}, nil
}

// admitMail passes a message by the rules and its password's pins, and returns how to log in.
func (x *exchange) admitMail(to *url.URL, mail *egressv1.SendMailRequest) (login smtp.Auth, _ error) {
	judged := rules.Request{Methods: []string{http.MethodPost}, URL: to}
	if mail.GetPassword() != "" {
		found, err := x.service.resolve(x.ctx, x.project, namerOf(x.caller), mail.GetPassword())
		if err != nil {
			return nil, err
		}
		if err := found.mayGoTo(weburl.Origin(to)); err != nil {
			return nil, err
		}
		password, err := found.text("")
		if err != nil {
			return nil, err
		}
		x.used.Add(password.needle)
		x.service.usage.add(x.project.id, found.path(), uses{1, time.Now()})
		login, judged.Secrets = smtp.PlainAuth("", mail.GetUsername(), password.plain, to.Hostname()), []string{found.path()}
	}
	set, err := x.project.ruleSet()
	if err != nil {
		return nil, err
	}
	if rule := set.Judge(judged); rule.GetVerdict() == rules.Deny || rule.GetVerdict() == rules.Hold {
		return nil, errs.Forbidden.Errorf("the rule %q stops mail to %s, which cannot be held; put a rule that allows it first", rule.GetKey(), to.Host).Because(reasonDenied)
	}
	return login, x.project.tenure.Check()
}

func (x *exchange) sendMail(to *url.URL, implicitTLS bool, login smtp.Auth, mail *egressv1.SendMailRequest) error {
	socket, err := x.route.Once.DialContext(x.ctx, "tcp", net.JoinHostPort(to.Hostname(), weburl.Port(to)))
	if err != nil {
		return err
	}
	context.AfterFunc(x.ctx, func() { _ = socket.Close() }) // Closing the exchange ends the session.
	conn, config := socket, &tls.Config{ServerName: to.Hostname(), MinVersion: tls.VersionTLS12}
	if implicitTLS {
		conn = tls.Client(socket, config)
	}
	client, err := smtp.NewClient(conn, to.Hostname())
	if err == nil {
		err = client.Hello("localhost")
	}
	if err != nil {
		return err
	}
	peer, _ := netip.ParseAddrPort(socket.RemoteAddr().String()) // It is a TCP address.
	if offered, _ := client.Extension("STARTTLS"); offered && !implicitTLS {
		err = client.StartTLS(config)
	} else if !implicitTLS && (address.Permitted(peer.Addr(), nil) || login != nil && !peer.Addr().IsLoopback()) {
		err = errs.Forbidden.Errorf("the server offers no STARTTLS; only one at a private address may go without, and only one on loopback gets a password so")
	}
	if err == nil && login != nil {
		err = client.Auth(login)
	}
	if err != nil {
		return err
	}
	if err := cmp.Or(client.Mail(mail.GetFrom()), client.Rcpt(mail.GetTo())); err != nil {
		return err
	}
	data, err := client.Data()
	if err != nil {
		return err
	}
	if _, err := data.Write(mail.GetMessage()); err != nil {
		return err
	}
	x.sent = true
	if err := data.Close(); err != nil {
		return err
	}
	_ = client.Quit() // The server has taken the message.
	return nil
}

func (x *exchange) mailFailure(err error, to *url.URL) error {
	failed := errs.From(x.failure(err, "the mail to "+to.Host))
	answer, answered := errors.AsType[*textproto.Error](err)
	switch {
	case answered && answer.Code >= 500:
		return errs.CapabilityError.Errorf("%s", failed.Message)
	case (answered || !x.sent) && failed.Code != errs.Forbidden:
		return failed.Because(errs.NotSent)
	}
	return failed
}
