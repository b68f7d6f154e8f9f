// Package mail hands messages to SMTP servers. For pins and rules, a message is a POST to https://HOST:PORT.
package mail

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/smtp"
	"net/textproto"
	"net/url"
	"strings"
	"time"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/address"
	"github.com/itx/itx/services/egress/exchange"
	"github.com/itx/itx/services/egress/rules"
)

// timeout bounds the whole of an SMTP session.
const timeout = time.Minute

// Send hands one message to its server. An error with the reason [errs.NotSent] is safe and useful to retry.
func Send(ctx context.Context, projects *exchange.Projects, caller *itxv1.Envelope, mail *egressv1.SendMailRequest) error {
	x, err := projects.Begin(ctx, caller, timeout)
	if err != nil {
		return err
	}
	defer x.Close()
	scheme, host, _ := strings.Cut(mail.GetUrl(), "://")
	to, err := weburl.Parse("https://" + host)
	if err != nil {
		return err
	}
	login, err := authorize(x, to, mail)
	if err != nil {
		return err
	}
	if err := deliver(x, to, scheme == "smtps", login, mail); err != nil {
		return shard.Unmoved(failure(x, err, to))
	}
	return nil
}

// authorize checks a message against its password's pins and the rules. It returns how to log in, or nil.
func authorize(x *exchange.Exchange, to *url.URL, mail *egressv1.SendMailRequest) (credentials smtp.Auth, _ error) {
	judged := rules.Request{Methods: []string{http.MethodPost}, URL: to}
	if mail.GetPassword() != "" {
		found, err := x.Secret(mail.GetPassword(), to)
		if err == nil && found.Info().GetRefresh() != nil && found.NeedsToken() {
			if err = found.Renew(x.Context, x.Route.Pooled); err == nil {
				found, err = x.Secret(mail.GetPassword(), to)
			}
		}
		if err != nil {
			return nil, err
		}
		password, err := found.Text("")
		if err != nil {
			return nil, err
		}
		x.Used.Add(password.Needle)
		found.CountUse()
		credentials = &login{username: mail.GetUsername(), password: password.Plain, oauth: found.Info().GetRefresh() != nil}
		judged.Secrets = found.Names()
	}
	set, err := x.Project.Rules.Compiled()
	if err != nil {
		return nil, err
	}
	if rule := set.Judge(judged); rule.GetVerdict() == rules.Deny || rule.GetVerdict() == rules.Hold {
		return nil, errs.Forbidden.Errorf("the rule %q stops mail to %s, which cannot be held; put a rule that allows it first", rule.GetKey(), to.Host).Because(rules.Denied)
	}
	return credentials, x.Project.Tenure.Check()
}

func deliver(x *exchange.Exchange, to *url.URL, implicitTLS bool, login smtp.Auth, mail *egressv1.SendMailRequest) error {
	socket, err := x.Route.Once.DialContext(x.Context, "tcp", net.JoinHostPort(to.Hostname(), weburl.Port(to)))
	if err != nil {
		return err
	}
	context.AfterFunc(x.Context, func() { _ = socket.Close() }) // Closing the exchange ends the session.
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
	x.Sent = true
	if err := data.Close(); err != nil {
		return err
	}
	_ = client.Quit() // The server has taken the message.
	return nil
}

// failure tells a permanent refusal (5xx) from a failure after which the message can be sent again.
func failure(x *exchange.Exchange, err error, to *url.URL) error {
	failed := errs.From(x.Failure(err, "the mail to "+to.Host))
	answer, answered := errors.AsType[*textproto.Error](err)
	switch {
	case answered && answer.Code >= 500:
		return errs.CapabilityError.Errorf("%s", failed.Message)
	case (answered || !x.Sent) && failed.Code != errs.Forbidden:
		return failed.Because(errs.NotSent)
	}
	return failed
}
