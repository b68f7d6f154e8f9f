package cli

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cli/stdio"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/text/textfile"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/tail"
)

func agentsChat(a *app) *cobra.Command {
	var interrupt bool
	var files []string
	var schemaFile string
	cmd := command("chat AGENT [MESSAGE…]", "Send an agent a message, or each line of the input, and print its answer as it is written")
	cmd.Long = `Send an agent a message, or each line of the input, and print its answer as it is written.
What it says goes to stdout, and its scripts and their results to stderr. Leaving does not stop it.`
	cmd.Example = `  itx agents chat support "How many orders came in today?"`
	cmd.Flags().BoolVar(&interrupt, "interrupt", false, "stop what the agent is doing, and do not wait for it")
	cmd.Flags().StringArrayVar(&files, "attach", nil, "an image, a PDF or a text `file` to send with the first message; repeat it for each")
	cmd.Flags().StringVar(&schemaFile, "schema", "", "a `file` with the JSON Schema that each answer must fit")
	chat := func(ctx context.Context, s session, args []string) error {
		found, err := s.agents.Get(ctx, &agentsv1.GetRequest{Namespace: s.here.Ref(), Path: args[0]})
		if err != nil {
			return err
		}
		ask := &agentsv1.AskRequest{Namespace: s.here.Ref(), Path: found.GetAgent().GetPath(), Interrupt: interrupt}
		if ask.Attachments, err = readAttachments(files); err == nil && schemaFile != "" {
			ask.Schema, err = textfile.Read(schemaFile)
		}
		if err != nil {
			return err
		}
		send := func(text string) error {
			ask.Text = text
			err := chatTurn(ctx, a, s, ask)
			ask.Attachments = nil
			return err
		}
		if len(args) > 1 {
			return send(strings.Join(args[1:], " "))
		}
		return a.io.EachLine(ctx, send)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return a.connected(cmd, args, len(args) > 1, chat) }
	return cmd
}

func readAttachments(files []string) (attachments []*agentsv1.Attachment, _ error) {
	for _, file := range files {
		data, err := os.ReadFile(file) //nolint:gosec // The user named it.
		if err != nil {
			return nil, err
		}
		// Only the type: the charset that these report is a guess, and a byte order mark says it better.
		mediaType, _, _ := strings.Cut(http.DetectContentType(data), ";")
		attachments = append(attachments, &agentsv1.Attachment{Name: filepath.Base(file), MediaType: mediaType, Data: data})
	}
	return attachments, nil
}

// chatTurn sends one message, and shows the turn that deals with it.
func chatTurn(ctx context.Context, a *app, s session, ask *agentsv1.AskRequest) error {
	if a.io.JSON || ask.GetSchema() != "" { // Only the last of the model's replies fits the schema.
		reply, err := s.agents.Ask(ctx, ask)
		switch {
		case err != nil:
			return err
		case a.io.JSON:
			return a.io.PrintLine(apijson.Marshal(reply))
		}
		return a.io.PrintLine([]byte(reply.GetValue()))
	}
	path := ask.GetPath()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c, err := converse(ctx, a, s, path, 0, true)
	if err != nil {
		return err
	}
	sent, err := s.agents.Message(ctx, &agentsv1.MessageRequest{Namespace: s.here.Ref(), Path: path, Text: ask.GetText(), Interrupt: ask.GetInterrupt(), Attachments: ask.GetAttachments()})
	if err != nil {
		return err
	}
	return c.follow(func(kind string, e *streamsv1.Event, payload gjson.Result) (bool, error) {
		switch {
		case kind == "paused" && e.GetOffset() > sent.GetOffset():
			return true, errs.LimitExceeded.Errorf("the agent is paused: %s", payload.Get("message").Str)
		case kind != "turn-ended" || payload.Get("throughOffset").Int() < sent.GetOffset():
			return false, nil
		case payload.Get("error").Exists():
			return true, errs.Parse(payload.Get("error").Raw)
		}
		return true, nil
	})
}

// A conversation prints an agent's stream for a person.
type conversation struct {
	io        *stdio.Streams
	tail      grpc.ServerStreamingClient[streamsv1.TailResponse]
	withInput bool   // messages to the agent are printed too
	draft     string // what has been printed of the reply that is being streamed
	request   int64  // the offset of that reply's request
	closed    int64  // the offset of the last request that has completed
	err       error
}

// converse starts to tail an agent's stream. The conversation gets every event that is appended after it returns.
// With fromNow it is the answer to a message that the user is about to send, so it does not print that message.
func converse(ctx context.Context, a *app, s session, path string, after int64, fromNow bool) (*conversation, error) {
	events, err := streamsv1.NewStreamsServiceClient(tail.Resuming(s.Conn())).Tail(ctx, &streamsv1.TailRequest{
		Namespace: s.here.Ref(), Path: path, AfterOffset: after, FromNow: fromNow, EventTypes: []string{agentpath.Events + "*"},
	})
	if err == nil {
		_, err = events.Recv()
	}
	return &conversation{io: a.io, tail: events, withInput: !fromNow}, err
}

// follow prints events and signals until ends reports true for an event. With a nil ends it never stops.
func (c *conversation) follow(ends func(kind string, e *streamsv1.Event, payload gjson.Result) (bool, error)) error {
	for c.err == nil {
		news, err := c.tail.Recv()
		if err != nil {
			return err
		}
		signals := news.GetSignals()
		for _, e := range news.GetEvents() {
			// A response lists signals and events apart, so their order is restored from the offsets.
			for len(signals) > 0 && gjson.Get(signals[0].GetPayload(), "requestOffset").Int() < e.GetOffset() {
				c.showSignal(signals[0])
				signals = signals[1:]
			}
			if e.GetSource().GetCopiedFrom() != nil {
				continue
			}
			kind, payload := strings.TrimPrefix(e.GetType(), agentpath.Events), gjson.Parse(e.GetPayload())
			c.show(kind, payload)
			if ends != nil {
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
	if err := c.io.Write(text); err != nil {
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

// finish prints what the draft lacks of the whole reply, or all of the reply if it does not start with the draft.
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
	c.io.Note("%s", "  "+strings.ReplaceAll(stdio.Printable(fmt.Sprintf(format, args...)), "\n", "\n  "))
}

func (c *conversation) show(kind string, payload gjson.Result) {
	switch text := payload.Get("text").Str; kind {
	case "message-received":
		if c.withInput {
			c.finish("")
			c.write("> " + text + "\n")
		}
	case "llm-request-completed":
		c.finish(text)
		c.closed = payload.Get("requestOffset").Int()
		for _, call := range payload.Get("calls").Array() {
			c.aside("▸ %s", call.Get("code").Str)
		}
	case "llm-request-cancelled":
		c.finish(text)
	case "llm-request-failed":
		c.finish("")
		if payload.Get("retryAt").Exists() {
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
