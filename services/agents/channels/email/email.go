// Package email takes mail in as raw MIME, by a signed hook, and sends it out by SMTP.
package email

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/emersion/go-message/mail"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/text/markdown"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/channels"
)

// Kind is the kind of channel.
type Kind struct{}

// Prepare implements [channels.Kind].
func (Kind) Prepare(c *agentsv1.Channel) ([]channels.Secret, error) {
	server, err := url.Parse(c.GetSmtp().GetUrl())
	if err != nil || server.Scheme != "smtp" && server.Scheme != "smtps" || server.Port() == "" || server.String() != server.Scheme+"://"+server.Host {
		return nil, errs.BadRequest.Errorf(`smtp.url must be "smtps://HOST:PORT", or "smtp://HOST:PORT" for STARTTLS`)
	}
	if _, err := mail.ParseAddress(c.GetSmtp().GetFrom()); err != nil {
		return nil, errs.BadRequest.Errorf(`smtp.from must be an address, such as "Support <support@example.com>"`)
	}
	secrets := []channels.Secret{{Name: "signingSecret", Field: &c.Secrets.SigningSecret}}
	if c.GetSmtp().GetUsername() != "" {
		secrets = append(secrets, channels.Secret{Name: "smtpPassword", Field: &c.Secrets.SmtpPassword, Origins: []string{"https://" + server.Host}, Place: placeholder.Headers})
	}
	return secrets, nil
}

// Receive implements [channels.Kind]. The request is signed as Standard Webhooks specifies.
func (Kind) Receive(ctx context.Context, link channels.Link, header http.Header, body []byte) (channels.Inbound, error) {
	id, timestamp := header.Get("Webhook-Id"), header.Get("Webhook-Timestamp")
	if id == "" || !channels.Fresh(timestamp) {
		return channels.Inbound{}, channels.ErrUnverified
	}
	if err := link.Verify(ctx, &egressv1.VerifyRequest{
		Secret: link.GetSecrets().GetSigningSecret(), Scheme: "webhook", Proofs: strings.Fields(header.Get("Webhook-Signature")), Body: body,
		Headers: []*egressv1.Header{{Name: "webhook-id", Value: id}, {Name: "webhook-timestamp", Value: timestamp}},
	}); err != nil {
		return channels.Inbound{}, err
	}
	self, err := mail.ParseAddress(link.GetSmtp().GetFrom())
	if err != nil {
		return channels.Inbound{}, err
	}
	return read(body, self.Address), nil
}

// Render implements [channels.Kind]. The one part stays Markdown, since a mail has it both as text and as HTML.
func (Kind) Render(text string) []string { return []string{text} }

// Send implements [channels.Kind]. The text is only ever the body.
func (Kind) Send(ctx context.Context, link channels.Link, to *agentsv1.Route, id, text string) error {
	return send(ctx, link, to, id, replySubject(to.GetSubject()), "auto-replied", text)
}

// send sends a text in Markdown. submitted is the kind of automatic mail that it is, as RFC 3834 names them.
func send(ctx context.Context, link channels.Link, to *agentsv1.Route, id, subject, submitted, text string) error {
	from, err := mail.ParseAddress(link.GetSmtp().GetFrom())
	if err != nil {
		return err
	}
	var header mail.Header
	header.SetDate(time.Now())
	header.SetAddressList("From", []*mail.Address{from})
	header.SetAddressList("To", []*mail.Address{{Address: to.GetTo()}})
	header.SetSubject(subject)
	header.SetMessageID(ownPrefix + to.GetThread() + "." + id + from.Address[strings.LastIndexByte(from.Address, '@'):])
	if to.GetMessage() != "" {
		header.SetMsgIDList("In-Reply-To", []string{to.GetMessage()})
		header.SetMsgIDList("References", append(slices.Clone(to.GetReferences()), to.GetMessage()))
	}
	header.Set("Auto-Submitted", submitted)
	var message bytes.Buffer
	if err := write(&message, header, markdown.Parse(text)); err != nil {
		return errs.BadRequest.Errorf("the mail cannot be written: %v", err)
	}
	return link.SendMail(ctx, &egressv1.SendMailRequest{
		Url: link.GetSmtp().GetUrl(), Username: link.GetSmtp().GetUsername(), Password: link.GetSecrets().GetSmtpPassword(),
		From: from.Address, To: to.GetTo(), Message: message.Bytes(),
	})
}

// write writes a mail that has a text as plain text and, if it has any style or structure, as HTML too.
func write(to io.Writer, header mail.Header, text []markdown.Node) error {
	plain, utf8 := markdown.Unstyled(markdown.Spans(text)), map[string]string{"charset": "utf-8"}
	if !slices.ContainsFunc(text, isFormatted) {
		header.SetContentType("text/plain", utf8)
		body, err := mail.CreateSingleInlineWriter(to, header)
		return fill(body, err, plain)
	}
	forms, err := mail.CreateInlineWriter(to, header)
	if err != nil {
		return err
	}
	for _, form := range [][2]string{{"text/plain", plain}, {"text/html", markdown.HTML(text)}} {
		var header mail.InlineHeader
		header.SetContentType(form[0], utf8)
		part, err := forms.CreatePart(header)
		if err := fill(part, err, form[1]); err != nil {
			return err
		}
	}
	return forms.Close()
}

func isFormatted(node markdown.Node) bool {
	return node.Kind != markdown.Text && (node.Kind != markdown.Paragraph || slices.ContainsFunc(node.Children, isFormatted))
}

// fill writes the whole of a part, unless making it has failed.
func fill(part io.WriteCloser, failed error, text string) error {
	if failed != nil {
		return failed
	}
	_, err := io.WriteString(part, text)
	return cmp.Or(err, part.Close())
}

func replySubject(subject string) string {
	if strings.HasPrefix(strings.ToLower(subject), "re:") {
		return subject
	}
	return strings.TrimSpace("Re: " + subject)
}
