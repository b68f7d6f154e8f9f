// Package telegram speaks Telegram's Bot API.
package telegram

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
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
		{Name: "botToken", Field: &c.Secrets.BotToken, Origin: origin, Place: placeholder.Path},
		{Name: "secretToken", Field: &c.Secrets.SecretToken},
	}, err
}

// Receive implements [channels.Kind]. A chat is one thread, and so is each topic of a forum.
func (Kind) Receive(ctx context.Context, link channels.Link, header http.Header, body []byte) (channels.Inbound, error) {
	if err := link.Verify(ctx, &egressv1.VerifyRequest{
		Secret: link.GetSecrets().GetSecretToken(), Scheme: "token", Proofs: []string{header.Get("X-Telegram-Bot-Api-Secret-Token")},
	}); err != nil {
		return channels.Inbound{}, err
	}
	message := gjson.GetBytes(body, "message")
	number := func(path string) string { return strconv.FormatInt(message.Get(path).Int(), 10) }
	chat, user := number("chat.id"), number("from.id")
	if chat == "0" || user == "0" || message.Get("from.is_bot").Bool() {
		return channels.Inbound{}, nil
	}
	inbound := channels.Inbound{
		Thread: []string{chat}, ID: gjson.GetBytes(body, "update_id").String() + "-" + number("message_id"), Sender: user, Names: []string{user}, StartsAgent: true,
		Text: cmp.Or(message.Get("text").Str, message.Get("caption").Str), Route: &agentsv1.Route{To: chat, Message: number("message_id")},
	}
	if message.Get("is_topic_message").Bool() {
		// The topic's agent lies beside the chat's, because one below it would be within its reach.
		inbound.Route.Thread = number("message_thread_id")
		inbound.Thread[0] += "_" + inbound.Route.GetThread()
	}
	return inbound, nil
}

// Telegram finds mentions even in plain text. An invisible word joiner after the sign prevents that.
var mention = regexp.MustCompile(`\B@(\w)`)

// Split implements [channels.Kind].
func (Kind) Split(text string) []string {
	return channels.Split(mention.ReplaceAllString(text, "@\u2060$1"), maxPart)
}

// Send implements [channels.Kind].
func (Kind) Send(ctx context.Context, link channels.Link, to *agentsv1.Route, _, text string) error {
	message := map[string]any{"chat_id": value.Value(to.GetTo()), "text": text, "link_preview_options": map[string]bool{"is_disabled": true}}
	if to.GetThread() != "" {
		message["message_thread_id"] = value.Value(to.GetThread())
	}
	body, err := link.Post(ctx, link.GetApiUrl()+"/bot"+channels.Placeholder(link.GetSecrets().GetBotToken())+"/sendMessage",
		http.Header{"Content-Type": {"application/json"}}, []byte(value.Of(message)))
	reply := gjson.ParseBytes(body)
	if retry, ok := errors.AsType[*channels.RetryError](err); ok {
		retry.After = max(retry.After, time.Duration(min(reply.Get("parameters.retry_after").Int(), 3600))*time.Second)
	}
	if err != nil || reply.Get("ok").Bool() {
		return err
	}
	return errs.CapabilityError.Errorf("Telegram refused the message: %.200s", cmp.Or(reply.Get("description").Str, "its answer is not that of the Bot API"))
}
