package cli

import (
	"bufio"
	"context"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/text/textfile"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// maxLineBytes is more than a message may have, so that the server says what the limit is.
const maxLineBytes = 1 << 20

func (a *app) agentsChat() *cobra.Command {
	var interrupt bool
	cmd := &cobra.Command{
		Use:   "chat AGENT [MESSAGE…]",
		Short: "Send an agent a message, or each line of the input, and print its answer as it is written",
		Long: `Send an agent a message, or each line of the input, and print its answer as it is written.
What it says goes to stdout, and its scripts and their results to stderr. Leaving does not stop it.`,
		Example: `  itx agents chat support "How many orders came in today?"`,
		Args:    cobra.MinimumNArgs(1),
	}
	cmd.Flags().BoolVar(&interrupt, "interrupt", false, "stop what the agent is doing, and do not wait for it")
	chat := func(ctx context.Context, s session, args []string) error {
		found, err := s.agents().Get(ctx, &agentsv1.GetRequest{Namespace: a.namespace(), Path: args[0]})
		if err != nil {
			return err
		}
		send := func(text string) error { return a.chatTurn(ctx, s, found.GetAgent().GetPath(), text, interrupt) }
		if len(args) > 1 {
			return send(strings.Join(args[1:], " "))
		}
		return a.eachLine(ctx, send)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return a.connected(cmd, args, len(args) > 1, chat) }
	return cmd
}

// eachLine passes on each line of the input that is not blank. At a terminal it prompts, and goes on after an error.
func (a *app) eachLine(ctx context.Context, send func(string) error) error {
	lines, person := bufio.NewScanner(a.stdin), isTerminal(a.stdin)
	if !person { // To look for a byte order mark would hold back a short first line.
		lines = bufio.NewScanner(textfile.NewReader(a.stdin))
	}
	lines.Buffer(nil, maxLineBytes)
	for {
		if person {
			_, _ = io.WriteString(a.stderr, "> ") // The input is read all the same.
		}
		if more, err := interruptibly(ctx, func() (bool, error) { return lines.Scan(), lines.Err() }); !more {
			return err
		}
		if text := strings.TrimSpace(lines.Text()); text != "" {
			if err := send(text); err != nil && person && ctx.Err() == nil {
				a.report(err)
			} else if err != nil {
				return err
			}
		}
	}
}

// chatTurn sends one message, and shows the turn that deals with it.
func (a *app) chatTurn(ctx context.Context, s session, path, text string, interrupt bool) error {
	if a.json {
		reply, err := s.agents().Ask(ctx, &agentsv1.AskRequest{Namespace: a.namespace(), Path: path, Text: text, Interrupt: interrupt})
		if err != nil {
			return err
		}
		return a.printLine([]byte(value.Of(map[string]string{"text": reply.GetText()})))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c, err := a.converse(ctx, s, path, 0, true)
	if err != nil {
		return err
	}
	sent, err := s.agents().Message(ctx, &agentsv1.MessageRequest{Namespace: a.namespace(), Path: path, Text: text, Interrupt: interrupt})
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
