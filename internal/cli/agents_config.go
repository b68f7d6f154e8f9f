package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cli/stdio"
)

// configFlags adds the flags of an agent's configuration to a command, and returns the function that reads them.
func configFlags(a *app, cmd *cobra.Command) func(context.Context) (*agentsv1.AgentConfig, error) {
	flags := cmd.Flags()
	instructions := flags.String("instructions", "", "what it is for, as `text`")
	file := flags.String("instructions-file", "", "a `file` that has its instructions")
	allow := flags.StringSlice("allow", nil, "a dotted `name` that it may use; repeat it for each, or give '' for none; by default everything")
	model, binding := flags.String("model", "", "the `name` of its model"), flags.String("binding", "", "the `name` of the operator's model provider")
	template := flags.String("template", "", "the `name` of a template that supplies the rest, now and whenever it changes")
	turns := flags.Int32("max-turns", 0, "how `many` turns it may take with no word from outside; 50 by default")
	budget := flags.Int64("token-budget", 0, "how `many` tokens it may use until it is resumed; 10 million by default")
	cmd.MarkFlagsMutuallyExclusive("instructions", "instructions-file")

	return func(ctx context.Context) (_ *agentsv1.AgentConfig, err error) {
		config := &agentsv1.AgentConfig{
			Instructions: given(cmd, "instructions", instructions), Model: given(cmd, "model", model), Binding: given(cmd, "binding", binding),
			MaxAutonomousTurns: given(cmd, "max-turns", turns), TokenBudget: given(cmd, "token-budget", budget), Template: given(cmd, "template", template),
		}
		if *file != "" {
			*instructions, err = a.io.ReadProse(ctx, *file)
			config.Instructions = instructions
		}
		if flags.Changed("allow") {
			config.Allow = new(agentsv1.Allow)
			for _, name := range *allow {
				config.Allow.Items = append(config.Allow.Items, &registryv1.Path{Items: strings.Split(name, ".")})
			}
		}
		return config, err
	}
}

// configCommand returns a command that takes those flags.
func configCommand(a *app, use, short string, act func(context.Context, session, []string, *agentsv1.AgentConfig) error) *cobra.Command {
	cmd := command(use, short)
	read := configFlags(a, cmd)
	cmd.RunE = a.oneShot(func(ctx context.Context, s session, args []string) error {
		config, err := read(ctx)
		if err != nil {
			return err
		}
		return act(ctx, s, args, config)
	})
	return cmd
}

func agentsCreate(a *app) *cobra.Command {
	cmd := configCommand(a, "create AGENT", "Make an agent", func(ctx context.Context, s session, args []string, config *agentsv1.AgentConfig) error {
		reply, err := s.agents.Create(ctx, &agentsv1.CreateRequest{Namespace: s.here.Ref(), Path: args[0], Config: config})
		return a.finish(err, reply.GetAgent(), "created %s", reply.GetAgent().GetPath())
	})
	cmd.Example = `  itx agents create support --instructions "Answer questions about orders." --allow streams./orders --allow slack.chat`
	return cmd
}

func agentsConfigure(a *app) *cobra.Command {
	return configCommand(a, "configure AGENT", "Change an agent's configuration", func(ctx context.Context, s session, args []string, config *agentsv1.AgentConfig) error {
		reply, err := s.agents.Configure(ctx, &agentsv1.ConfigureRequest{Namespace: s.here.Ref(), Path: args[0], Config: config})
		return a.finish(err, reply.GetAgent(), "configured %s", reply.GetAgent().GetPath())
	})
}

func agentsFork(a *app) (cmd *cobra.Command) {
	var at int64
	cmd = configCommand(a, "fork AGENT NEW", "Make an agent that has another's conversation", func(ctx context.Context, s session, args []string, config *agentsv1.AgentConfig) error {
		reply, err := s.agents.Fork(ctx, &agentsv1.ForkRequest{Namespace: s.here.Ref(), Path: args[0], To: args[1], AtOffset: given(cmd, "at", &at), Config: config})
		return a.finish(err, reply.GetAgent(), "created %s", reply.GetAgent().GetPath())
	})
	cmd.Flags().Int64Var(&at, "at", 0, "the `offset` of the last event that it has; by default all")
	return cmd
}

func agentsTemplates(a *app) *cobra.Command {
	set := configCommand(a, "set NAME", "Set a template, and so change the agents that were made from it", func(ctx context.Context, s session, args []string, config *agentsv1.AgentConfig) error {
		reply, err := s.agents.SetTemplate(ctx, &agentsv1.SetTemplateRequest{Ref: s.here.Ref(), Name: args[0], Config: config})
		return a.finish(err, reply.GetTemplate(), "set %s", args[0])
	})
	_ = set.Flags().MarkHidden("template") // configFlags has added it.
	list := a.client("list", "List templates by name", func(ctx context.Context, s session, _ []string) error {
		page := func(after string) ([]*agentsv1.Template, error) {
			reply, err := s.agents.ListTemplates(ctx, &agentsv1.ListTemplatesRequest{Ref: s.here.Ref(), After: after})
			return reply.GetTemplates(), err
		}
		return printPages(a, (*agentsv1.Template).GetName, page, "NAME\tCONTEXT\tMODEL\tINSTRUCTIONS", func(t *agentsv1.Template) []any {
			return []any{t.GetName(), t.GetContext(), t.GetConfig().GetModel(), stdio.FirstWords(t.GetConfig().GetInstructions())}
		})
	})
	remove := a.verb("delete NAME", "Delete a template; its agents keep their configuration", "deleted", func(ctx context.Context, s session, args []string) error {
		_, err := s.agents.DeleteTemplate(ctx, &agentsv1.DeleteTemplateRequest{Ref: s.here.Ref(), Name: args[0]})
		return err
	})
	return group("templates", "Keep configurations that many agents follow", set, list, remove)
}
