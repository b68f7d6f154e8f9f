package agents

import (
	"context"
	"slices"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/text/markdown"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/agent"
)

// maxMarkdownBytes bounds the texts of one request to parse them.
const maxMarkdownBytes = 1 << 20

func (s *api) ListLastMessages(ctx context.Context, request *agentsv1.ListLastMessagesRequest) (*agentsv1.ListLastMessagesResponse, error) {
	all, err := s.agents.LastMessages(ctx, agent.ProjectOf(ctx))
	all = slices.DeleteFunc(all, func(last *agentsv1.LastMessage) bool {
		return !auth.ReachesPath(auth.From(ctx).GetGrant(), last.GetPath())
	})
	return &agentsv1.ListLastMessagesResponse{Agents: paging.Of(all, (*agentsv1.LastMessage).GetPath, request.GetAfter(), request.GetLimit())}, err
}

func (*api) ParseMarkdown(ctx context.Context, request *agentsv1.ParseMarkdownRequest) (*agentsv1.ParseMarkdownResponse, error) {
	if err := auth.RequireOwner(auth.From(ctx).GetGrant(), "parsing Markdown"); err != nil {
		return nil, err
	}
	size := 0
	for _, text := range request.GetTexts() {
		size += len(text)
	}
	if size > maxMarkdownBytes {
		return nil, errs.LimitExceeded.Errorf("the texts have %d bytes, and the limit is %d (1 MiB); send fewer at a time", size, maxMarkdownBytes)
	}
	trees := make([][]markdown.Node, len(request.GetTexts()))
	for i, text := range request.GetTexts() {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		trees[i] = markdown.ShowTargets(markdown.Parse(text))
	}
	return &agentsv1.ParseMarkdownResponse{Trees: string(value.Of(trees))}, nil
}
