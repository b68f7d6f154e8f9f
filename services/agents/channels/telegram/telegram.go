// Package telegram speaks Telegram's Bot API.
package telegram

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/text/markdown"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/channels"
)

const maxPart = 4096

// Kind is the kind of channel.
type Kind struct{}

// Prepare implements [channels.Kind].
func (Kind) Prepare(c *agentsv1.Channel) ([]channels.Secret, error) {
	origin, err := channels.API(c, "https://api.telegram.org")
	return []channels.Secret{
		{Name: "botToken", Field: &c.Secrets.BotToken, Origins: []string{origin}, Place: placeholder.Path},
		{Name: "secretToken", Field: &c.Secrets.SecretToken},
	}, err
}

// Receive implements [channels.Kind].
func (Kind) Receive(ctx context.Context, link channels.Link, header http.Header, body []byte) (channels.Inbound, error) {
	if err := link.Verify(ctx, &egressv1.VerifyRequest{
		Secret: link.GetSecrets().GetSecretToken(), Scheme: "token", Proofs: []string{header.Get("X-Telegram-Bot-Api-Secret-Token")},
	}); err != nil {
		return channels.Inbound{}, err
	}
	return read(gjson.ParseBytes(body)), nil
}

// Telegram finds mentions even in plain text. An invisible word joiner after the sign prevents that.
var mention = regexp.MustCompile(`\B@(\w)`)

// Render implements [channels.Kind]. A part is in Telegram's HTML.
func (Kind) Render(text string) []string {
	// The limit is on what is shown, where each third character at most can gain a word joiner.
	return channels.Render(text, maxPart-min(strings.Count(text, "@"), maxPart/3), func(span markdown.Span) string {
		if !span.Link && !span.Code && !span.Block {
			span.Text = mention.ReplaceAllString(span.Text, "@\u2060$1")
		}
		text := channels.Escape(span.Text)
		if span.Link {
			return `<a href="` + strings.ReplaceAll(text, `"`, "&quot;") + `">` + text + "</a>"
		}
		// Code can be in no other style.
		for i, on := range []bool{span.Block, span.Code, span.Deleted && !span.Code, span.Emphasis && !span.Code, span.Strong && !span.Code} {
			if tag := []string{"pre", "code", "s", "i", "b"}[i]; on {
				text = "<" + tag + ">" + text + "</" + tag + ">"
			}
		}
		return text
	})
}

// Send implements [channels.Kind].
func (Kind) Send(ctx context.Context, link channels.Link, to *agentsv1.Route, _, part string) error {
	_, err := call(ctx, link, "sendMessage", messageTo(to, part))
	return err
}

func messageTo(to *agentsv1.Route, html string) map[string]any {
	message := map[string]any{"chat_id": value.Value(to.GetTo()), "text": html, "parse_mode": "HTML", "link_preview_options": map[string]bool{"is_disabled": true}}
	if to.GetThread() != "" {
		message["message_thread_id"] = value.Value(to.GetThread())
	}
	return message
}

func botPath(link channels.Link) string {
	return "/bot" + channels.Placeholder(link.GetSecrets().GetBotToken())
}

// call calls a method of the Bot API.
func call(ctx context.Context, link channels.Link, method string, arguments map[string]any) (gjson.Result, error) {
	body, err := link.Post(ctx, link.GetApiUrl()+botPath(link)+"/"+method, http.Header{"Content-Type": {"application/json"}}, []byte(value.Of(arguments)))
	reply := gjson.ParseBytes(body)
	if retry, ok := errors.AsType[*channels.RetryError](err); ok {
		retry.After = max(retry.After, time.Duration(min(reply.Get("parameters.retry_after").Int(), 3600))*time.Second)
	}
	if err != nil || reply.Get("ok").Bool() {
		return reply, err
	}
	return reply, errs.CapabilityError.Errorf("Telegram refused %s: %.200s", method, cmp.Or(reply.Get("description").Str, "its answer is not that of the Bot API"))
}
