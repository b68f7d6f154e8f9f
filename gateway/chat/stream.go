package chat

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/itx/itx/gateway/door"
	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
)

// A chunk is the AI SDK's UIMessageChunk.
type chunk struct {
	Type             string         `json:"type"`
	MessageID        string         `json:"messageId,omitzero"`
	ID               string         `json:"id,omitzero"`
	Delta            string         `json:"delta,omitzero"`
	Data             approval       `json:"data,omitzero"`
	ProviderMetadata jsontext.Value `json:"providerMetadata,omitzero"`
	MessageMetadata  metadata       `json:"messageMetadata,omitzero"`
	FinishReason     string         `json:"finishReason,omitzero"`
	ErrorText        string         `json:"errorText,omitzero"`
}

var errNoReply = errors.New("no reply is under way")

func add(out *door.Events, c chunk) {
	text, _ := json.Marshal(c, jsontext.AllowInvalidUTF8(true)) // Each of its fields has a form in JSON.
	out.Add("", text)
}

func chunkOf(change *agentsv1.ReplyChange) chunk {
	c := chunk{ID: change.GetPart()}
	switch change.GetKind() {
	case agentsv1.ReplyChange_KIND_BEGIN:
		c.Type = "text-start"
	case agentsv1.ReplyChange_KIND_TEXT:
		c.Type, c.Delta = "text-delta", change.GetText()
	case agentsv1.ReplyChange_KIND_END, agentsv1.ReplyChange_KIND_UNSPECIFIED:
		c.Type = "text-end"
	case agentsv1.ReplyChange_KIND_WITHDRAW: // The protocol cannot take a part back, so it is marked.
		c.Type, c.ProviderMetadata = "text-end", jsontext.Value(`{"itx":{"withdrawn":true}}`)
	case agentsv1.ReplyChange_KIND_APPROVAL:
		c.Type, c.Data = approvalType, approval{change.GetText()}
	}
	return c
}

// stream answers with the reply that has an id, or for "" the one that is under way.
func (c chat) stream(ctx context.Context, x exchange, reply string) error {
	x.w.Header().Set("X-Vercel-Ai-Ui-Message-Stream", "v1")
	err := c.ServeEvents(ctx, x.w, func(ctx context.Context, out *door.Events) error {
		f := follower{conversations: c.conversations, out: out, caller: x.caller, reply: reply}
		return f.run(ctx)
	}, func(out *door.Events, err error) {
		add(out, chunk{Type: "error", ErrorText: string(errs.From(err).JSON())}) // It is the text that a refused request has.
	})
	if errors.Is(err, errNoReply) {
		x.w.WriteHeader(http.StatusNoContent)
		return nil
	}
	return err
}

// A follower writes one reply as chunks, from whichever replicas hold the agent meanwhile.
type follower struct {
	conversations agentsv1.ConversationServiceClient
	out           *door.Events
	caller        *agentsv1.ChatCaller
	reply         string
	started       bool
	seen          []*agentsv1.ReplyChange
}

func (f *follower) run(ctx context.Context) error {
	for {
		// Each loss of a replica has the whole time to be mended.
		var heard bool
		err := wait.Retry(ctx, func() (again bool, err error) {
			heard, err = f.call(ctx)
			return !heard && errs.Is(err, errs.Unavailable), err
		})
		if !heard || !errs.Is(err, errs.Unavailable) || ctx.Err() != nil {
			return err
		}
	}
}

// call writes what one call sends, and reports whether it sent anything.
func (f *follower) call(ctx context.Context) (heard bool, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := f.conversations.FollowChat(ctx, &agentsv1.FollowChatRequest{Caller: f.caller, Reply: f.reply, Seen: f.seen})
	for err == nil {
		var news *agentsv1.FollowChatResponse
		if news, err = stream.Recv(); err != nil {
			break
		}
		heard, err = true, f.write(news)
		if news.GetReply().GetEnding() != "" {
			return true, err
		}
	}
	if errors.Is(err, io.EOF) {
		err = errNoReply
	}
	return heard, err
}

func (f *follower) write(news *agentsv1.FollowChatResponse) error {
	about := metadataOf(news.GetReply())
	if !f.started {
		f.started, f.reply = true, news.GetReply().GetId()
		add(f.out, chunk{Type: "start", MessageID: f.reply, MessageMetadata: metadata{CreatedAt: about.CreatedAt}})
	}
	f.seen = append(f.seen, news.GetChanges()...)
	for _, change := range news.GetChanges() {
		add(f.out, chunkOf(change))
	}
	if about.Ending != "" {
		reason := map[string]string{"answered": "stop", "failed": "error", "stopped": "other", "paused": "other"}[about.Ending]
		add(f.out, chunk{Type: "finish", FinishReason: reason, MessageMetadata: about})
		f.out.Add("", []byte("[DONE]"))
	}
	return f.out.Flush()
}
