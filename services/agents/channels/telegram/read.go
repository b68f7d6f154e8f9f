package telegram

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/services/agents/channels"
)

// read returns what an update has for an agent. A chat is one thread, and so is each topic of a forum.
func read(update gjson.Result) channels.Inbound {
	if query := update.Get("callback_query"); query.Exists() {
		return channels.Inbound{Press: readPress(query)}
	}
	message, note := update.Get("message"), ""
	if edited := update.Get("edited_message"); edited.Exists() && !edited.Get("location").Exists() { // A live location is edited all the time.
		message, note = edited, "[An earlier message was edited, and now says:]\n"
	}
	number := func(path string) string { return strconv.FormatInt(message.Get(path).Int(), 10) }
	chat, user := number("chat.id"), number("from.id")
	// Someone who writes as their group or channel comes as a bot with sender_chat.
	if message.Get("sender_chat").Exists() {
		user = number("sender_chat.id")
	} else if user == "0" || message.Get("from.is_bot").Bool() {
		return channels.Inbound{}
	}
	if chat == "0" {
		return channels.Inbound{}
	}
	inbound := channels.Inbound{
		Thread: []string{chat}, ID: update.Get("update_id").String() + "-" + number("message_id"), Sender: user, Names: []string{user}, StartsAgent: true,
		Text: note + textOf(message), Files: filesOf(message), Route: &agentsv1.Route{To: chat, Message: number("message_id")},
	}
	if message.Get("is_topic_message").Bool() {
		// The topic's agent lies beside the chat's, because one below it would be within its reach.
		inbound.Route.Thread = number("message_thread_id")
		inbound.Thread[0] += "_" + inbound.Route.GetThread()
	}
	return inbound
}

// textOf returns what a message says, and what it has in place of words.
func textOf(message gjson.Result) string {
	text := cmp.Or(message.Get("text").Str, message.Get("caption").Str)
	for _, kind := range []string{"location", "venue", "contact", "poll", "dice", "checklist", "story", "game"} {
		if sent := message.Get(kind); sent.Exists() {
			text += fmt.Sprintf("\n[A %s: %s]", kind, sent.Get("@ugly").Raw)
		}
	}
	if sticker := message.Get("sticker"); sticker.Exists() {
		text += fmt.Sprintf("\n[A sticker: %s]", sticker.Get("emoji").Str)
	}
	return strings.TrimPrefix(text, "\n")
}

func filesOf(message gjson.Result) (files []channels.File) {
	for _, kind := range []struct{ name, path, mediaType string }{
		{"photo", "photo|@reverse|0", "image/jpeg"}, // The last of its sizes is the largest.
		{"document", "document", "application/octet-stream"},
		{"voice", "voice", "audio/ogg"},
		{"audio", "audio", "audio/mpeg"},
		{"video", "video", "video/mp4"},
		{"video", "video_note", "video/mp4"},
	} {
		if file := message.Get(kind.path); file.Get("file_id").Exists() {
			files = append(files, channels.File{
				Name: cmp.Or(file.Get("file_name").Str, kind.name), MediaType: cmp.Or(file.Get("mime_type").Str, kind.mediaType),
				Size: file.Get("file_size").Int(), Ref: file.Get("file_id").Str,
			})
		}
	}
	return files
}

// Download implements [channels.Downloader].
func (Kind) Download(ctx context.Context, link channels.Link, file channels.File) ([]byte, error) {
	found, err := call(ctx, link, "getFile", map[string]any{"file_id": file.Ref})
	if err != nil {
		return nil, err
	}
	path := &url.URL{Path: "/" + found.Get("result.file_path").Str}
	return link.Get(ctx, link.GetApiUrl()+"/file"+botPath(link)+path.EscapedPath(), nil)
}
