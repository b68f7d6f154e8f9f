package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

func agentsChat(a *app) *cobra.Command {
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
		send := func(text string) error { return chatTurn(ctx, a, s, found.GetAgent().GetPath(), text, interrupt) }
		if len(args) > 1 {
			return send(strings.Join(args[1:], " "))
		}
		return a.io.EachLine(ctx, send)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return a.connected(cmd, args, len(args) > 1, chat) }
	return cmd
}

// chatTurn sends one message, and shows the turn that deals with it.
func chatTurn(ctx context.Context, a *app, s session, path, text string, interrupt bool) error {
	if a.io.JSON {
		reply, err := s.agents().Ask(ctx, &agentsv1.AskRequest{Namespace: a.namespace(), Path: path, Text: text, Interrupt: interrupt})
		if err != nil {
			return err
		}
		return a.io.PrintLine([]byte(value.Of(map[string]string{"text": reply.GetText()})))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c, err := converse(ctx, a, s, path, 0, true)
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
