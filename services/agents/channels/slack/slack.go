// Package slack speaks Slack's Events API and Web API.
package slack

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/channels"
)

const maxStatus = 100

// Kind is the kind of channel.
type Kind struct{}

// Prepare implements [channels.Kind].
func (Kind) Prepare(c *agentsv1.Channel) ([]channels.Secret, error) {
	origin, err := channels.API(c, "https://slack.com/api")
	origins := []string{origin}
	if origin == "https://slack.com" {
		origins = append(origins, "https://files.slack.com")
	}
	return []channels.Secret{
		{Name: "botToken", Field: &c.Secrets.BotToken, Origins: origins, Place: placeholder.Headers},
		{Name: "signingSecret", Field: &c.Secrets.SigningSecret},
	}, err
}

// Receive implements [channels.Kind].
func (Kind) Receive(ctx context.Context, link channels.Link, header http.Header, body []byte) (channels.Inbound, error) {
	timestamp := header.Get("X-Slack-Request-Timestamp")
	signature, signed := strings.CutPrefix(header.Get("X-Slack-Signature"), "v0=")
	if !signed || !channels.Fresh(timestamp) {
		return channels.Inbound{}, channels.ErrUnverified
	}
	if err := link.Verify(ctx, &egressv1.VerifyRequest{
		Secret: link.GetSecrets().GetSigningSecret(), Scheme: "hmac", Proofs: []string{signature}, Body: slices.Concat([]byte("v0:"+timestamp+":"), body),
	}); err != nil {
		return channels.Inbound{}, err
	}
	if bytes.HasPrefix(body, []byte("payload=")) {
		return channels.Inbound{Press: readPress(body)}, nil
	}
	envelope := gjson.ParseBytes(body)
	if envelope.Get("type").Str == "url_verification" {
		return channels.Inbound{Reply: envelope.Get("challenge").Str}, nil
	}
	return read(envelope), nil
}

func authorization(link channels.Link) http.Header {
	return http.Header{"Authorization": {"Bearer " + channels.Placeholder(link.GetSecrets().GetBotToken())}}
}

// call calls a method of the Web API. Slack reports most errors with status 200. Those in ignored count as success.
func call(ctx context.Context, link channels.Link, method string, arguments any, ignored ...string) (gjson.Result, error) {
	header := authorization(link)
	var body string
	if form, ok := arguments.(url.Values); ok {
		header["Content-Type"], body = []string{"application/x-www-form-urlencoded"}, form.Encode()
	} else {
		header["Content-Type"], body = []string{"application/json; charset=utf-8"}, string(value.Of(arguments))
	}
	text, err := link.Post(ctx, link.GetApiUrl()+"/"+method, header, []byte(body))
	reply := gjson.ParseBytes(text)
	code := reply.Get("error").Str
	if err != nil || reply.Get("ok").Bool() || slices.Contains(ignored, code) {
		return reply, err
	}
	err = errs.CapabilityError.Errorf("Slack refused %s: %.200s", method, cmp.Or(code, "its answer is not that of the Web API"))
	if slices.Contains([]string{"ratelimited", "rate_limited", "service_unavailable", "internal_error", "fatal_error", "request_timeout"}, code) {
		err = &channels.RetryError{Err: err}
	}
	return reply, err
}

// Send implements [channels.Kind].
func (Kind) Send(ctx context.Context, link channels.Link, to *agentsv1.Route, id, text string) error {
	_, err := call(ctx, link, "chat.postMessage", messageTo(to, id, text))
	return err
}

func messageTo(to *agentsv1.Route, id, mrkdwn string) map[string]any {
	message := map[string]any{
		"channel": to.GetTo(), "text": mrkdwn, "mrkdwn": true, "parse": "none", "link_names": false, "unfurl_links": false, "unfurl_media": false,
		"metadata": map[string]any{"event_type": "itx_message", "event_payload": map[string]string{"id": id}},
	}
	if to.GetThread() != "" {
		message["thread_ts"] = to.GetThread()
	}
	return message
}

// Find implements [channels.Finder].
func (Kind) Find(ctx context.Context, link channels.Link, to *agentsv1.Route, id, text string) (bool, error) {
	method, query := "conversations.history", url.Values{"channel": {to.GetTo()}, "oldest": {to.GetMessage()}, "include_all_metadata": {"true"}, "limit": {"999"}}
	if to.GetThread() != "" {
		method, query["ts"] = "conversations.replies", []string{to.GetThread()}
	}
	reply, err := call(ctx, link, method, query)
	if err != nil {
		return false, err
	}
	for _, message := range reply.Get("messages").Array() {
		if marked := message.Get("metadata.event_payload.id"); marked.Str == id || !marked.Exists() && message.Get("text").Str == text {
			return true, nil
		}
	}
	if !reply.Get("messages").IsArray() || reply.Get("has_more").Bool() {
		return false, errs.CapabilityError.Errorf("Slack did not list the whole thread")
	}
	return false, nil
}

// Mark implements [channels.Presenter].
func (Kind) Mark(ctx context.Context, link channels.Link, message *agentsv1.Route, marked bool) error {
	method := "reactions.remove"
	if marked {
		method = "reactions.add"
	}
	_, err := call(ctx, link, method, map[string]string{"channel": message.GetTo(), "timestamp": message.GetMessage(), "name": "eyes"},
		"already_reacted", "no_reaction", "message_not_found")
	return err
}

// Status implements [channels.Presenter].
func (Kind) Status(ctx context.Context, link channels.Link, thread *agentsv1.Route, status string) error {
	if !thread.GetAssistant() {
		return nil
	}
	if runes := []rune(status); len(runes) > maxStatus {
		status = string(runes[:maxStatus-1]) + "…"
	}
	_, err := call(ctx, link, "assistant.threads.setStatus", map[string]string{"channel_id": thread.GetTo(), "thread_ts": thread.GetThread(), "status": channels.Escape(status)})
	return err
}
