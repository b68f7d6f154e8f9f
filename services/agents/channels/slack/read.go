package slack

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/services/agents/channels"
)

var plainID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// written has the subtypes of the messages that a person wrote. The others are notices, such as that someone joined.
var written = []string{"", "file_share", "file_comment", "thread_broadcast", "reply_broadcast", "me_message"}

// directThread is the conversation of a person's direct messages that are in no thread.
const directThread = "direct"

func read(envelope gjson.Result) channels.Inbound {
	e, self := envelope.Get("event"), envelope.Get("authorizations.#(is_bot==true).user_id").Str
	// A mention also comes as a message, under another event_id, so the message itself is the id.
	message, id, note := e, e.Get("ts").Str, ""
	if e.Get("subtype").Str == "message_changed" && e.Get("message.text").Str != e.Get("previous_message.text").Str {
		message, note = e.Get("message"), "[An earlier message was edited, and now says:]\n"
	}
	if edited := message.Get("edited.ts"); edited.Exists() {
		id = message.Get("ts").Str + "-" + edited.Str
	}
	kind, channel, user, ts := e.Get("type").Str, e.Get("channel").Str, message.Get("user").Str, message.Get("ts").Str
	thread := cmp.Or(message.Get("thread_ts").Str, ts)
	switch {
	case kind != "app_mention" && kind != "message",
		!slices.Contains(written, message.Get("subtype").Str),
		message.Get("bot_id").Str != "" || user == self,
		slices.ContainsFunc([]string{user, channel, ts, thread}, func(id string) bool { return !plainID.MatchString(id) }):
		return channels.Inbound{}
	}
	direct := e.Get("channel_type").Str == "im" || e.Get("assistant_thread").Exists()
	inbound := channels.Inbound{
		Thread: []string{channel, thread}, ID: id, Sender: user, Names: []string{user}, Text: note + textOf(message),
		StartsAgent: kind == "app_mention" || direct || self != "" && strings.Contains(message.Get("text").Str, "<@"+self+">"),
		Route:       &agentsv1.Route{To: channel, Thread: thread, Message: ts, Assistant: direct, Presented: true},
	}
	if direct && thread == ts {
		inbound.Thread[1], inbound.Route.Thread, inbound.Route.Assistant = directThread, "", false
	}
	for _, file := range message.Get("files").Array() {
		inbound.Files = append(inbound.Files, channels.File{
			Name: file.Get("name").Str, MediaType: file.Get("mimetype").Str, Size: file.Get("size").Int(), Ref: file.Get("url_private").Str,
		})
	}
	return inbound
}

// textOf returns what a message says, with what it forwards or previews.
func textOf(message gjson.Result) string {
	text := message.Get("text").Str
	for _, attached := range message.Get("attachments").Array() {
		if quoted := cmp.Or(attached.Get("text").Str, attached.Get("title").Str, attached.Get("fallback").Str); quoted != "" {
			text += fmt.Sprintf("\n[Attached, from %q: %q]", cmp.Or(attached.Get("author_name").Str, attached.Get("service_name").Str, "elsewhere"), quoted)
		}
	}
	return strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&").Replace(text)
}

const (
	maxHistoryPages = 5
	maxHistoryBytes = 32 << 10
)

// Earlier implements [channels.Historian]. Of a long thread it keeps the first message and the latest.
func (Kind) Earlier(ctx context.Context, link channels.Link, before *agentsv1.Route) (string, error) {
	if before.GetThread() == "" || before.GetThread() == before.GetMessage() {
		return "", nil
	}
	var lines []string
	size, cut := 0, false
	query := url.Values{"channel": {before.GetTo()}, "ts": {before.GetThread()}, "latest": {before.GetMessage()}, "limit": {"200"}}
	for page := range maxHistoryPages {
		reply, err := call(ctx, link, "conversations.replies", query)
		if err != nil {
			return "", err
		}
		for _, message := range reply.Get("messages").Array() {
			if ts := message.Get("ts").Str; ts != before.GetMessage() && (page == 0 || ts != before.GetThread()) {
				line := fmt.Sprintf("%s: %.4000q", cmp.Or(message.Get("user").Str, "an app"), textOf(message))
				lines, size = append(lines, line), size+len(line)
			}
		}
		for ; size > maxHistoryBytes && len(lines) > 2; cut = true {
			size -= len(lines[1])
			lines = slices.Delete(lines, 1, 2)
		}
		query.Set("cursor", reply.Get("response_metadata.next_cursor").Str)
		if query.Get("cursor") == "" {
			break
		}
	}
	if cut || query.Get("cursor") != "" {
		lines = append(lines, "(Some messages are left out.)")
	}
	return strings.Join(lines, "\n"), nil
}

// Download implements [channels.Downloader].
func (Kind) Download(ctx context.Context, link channels.Link, file channels.File) ([]byte, error) {
	return link.Get(ctx, file.Ref, authorization(link))
}
