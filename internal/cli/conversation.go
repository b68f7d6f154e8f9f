package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/wire/tail"
)

// A conversation prints an agent's stream for a person.
type conversation struct {
	*app
	tail grpc.ServerStreamingClient[streamsv1.TailResponse]
	// all says to print the input too.
	all bool
	// draft is what has been printed of the reply to the request at an offset. Those up to closed have ended.
	draft           string
	request, closed int64
	err             error
}

// converse opens the tail of an agent's stream. From its return, nothing is missed.
func (a *app) converse(ctx context.Context, s session, path string, after int64, fromNow bool) (*conversation, error) {
	events, err := streamsv1.NewStreamsServiceClient(tail.Resuming(s.Conn())).Tail(ctx, &streamsv1.TailRequest{
		Namespace: a.namespace(), Path: path, AfterOffset: after, FromNow: fromNow, EventTypes: []string{agentpath.Events + "*"},
	})
	if err == nil {
		_, err = events.Recv()
	}
	return &conversation{app: a, tail: events}, err
}

// follow prints what comes, until ends, which may be nil, says that an event is the last.
func (c *conversation) follow(ends func(kind string, e *streamsv1.Event, payload gjson.Result) (bool, error)) error {
	for c.err == nil {
		news, err := c.tail.Recv()
		if err != nil {
			return err
		}
		signals := news.GetSignals()
		for _, e := range news.GetEvents() {
			// A message does not say which of its signals came before which of its events.
			for len(signals) > 0 && gjson.Get(signals[0].GetPayload(), "requestOffset").Int() < e.GetOffset() {
				c.showSignal(signals[0])
				signals = signals[1:]
			}
			if e.GetSource().GetCopiedFrom() != nil {
				continue
			}
			kind, payload := strings.TrimPrefix(e.GetType(), agentpath.Events), gjson.Parse(e.GetPayload())
			if c.show(kind, payload); ends != nil {
				if last, err := ends(kind, e, payload); last {
					return err
				}
			}
		}
		for _, signal := range signals {
			c.showSignal(signal)
		}
	}
	return c.err
}

func (c *conversation) write(text string) {
	if c.terminal {
		text = printable(text)
	}
	if _, err := io.WriteString(c.stdout, text); err != nil {
		c.err = err
	}
}

func (c *conversation) showSignal(signal *streamsv1.Signal) {
	delta := gjson.Parse(signal.GetPayload())
	if request := delta.Get("requestOffset").Int(); signal.GetType() == agentpath.Events+"text-delta" && request > c.closed {
		if request != c.request {
			c.finish("")
		}
		c.request, c.draft = request, c.draft+delta.Get("text").Str
		c.write(delta.Get("text").Str)
	}
}

// finish ends the draft, with the rest of the whole text. If the draft is not its start, all of it follows.
func (c *conversation) finish(whole string) {
	rest, continues := strings.CutPrefix(whole, c.draft)
	if !continues && whole != "" {
		rest = "\n" + whole
	}
	if c.draft+whole != "" {
		c.write(rest + "\n")
	}
	c.draft = ""
}

func (c *conversation) aside(format string, args ...any) {
	c.note("%s", "  "+strings.ReplaceAll(printable(fmt.Sprintf(format, args...)), "\n", "\n  "))
}

func (c *conversation) show(kind string, payload gjson.Result) {
	switch text := payload.Get("text").Str; kind {
	case "message-received":
		if c.all {
			c.finish("")
			c.write("> " + text + "\n")
		}
	case "llm-request-completed":
		c.finish(text)
		c.closed = payload.Get("requestOffset").Int()
		for _, call := range payload.Get("calls").Array() {
			c.aside("▸ %s", call.Get("code").Str)
		}
	case "llm-request-failed":
		if c.finish(""); payload.Get("retryAt").Exists() {
			c.aside("! %s; trying again", payload.Get("error.message").Str)
		}
	case "script-settled":
		c.aside("◂ %s: %.500s", payload.Get("state").Str, payload.Get("output").Str)
	case "message-sent":
		if payload.Get("kind").Str != "answer" { // An answer is the text of the reply before it.
			c.finish("")
			c.write(text + "\n")
		}
	}
}
