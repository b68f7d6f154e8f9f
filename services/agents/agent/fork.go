package agent

import (
	"context"
	"slices"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/attachment"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/agents/template"
)

// Fork makes the agent to, with the conversation that from had at an offset, or for zero has now. It is made from
// the same context, with the same configuration apart from a change. The caller of ctx must manage from.
func (s *Set) Fork(ctx context.Context, from, to *Agent, offset int64, change *agentsv1.AgentConfig) error {
	state, offset, err := stateAt(ctx, from, offset)
	if err != nil {
		return err
	}
	forked := &agentsv1.Forked{From: from.Path, Offset: offset, History: journal.Conversation(state)}
	spec := Spec{Config: template.Merge(OwnConfig(from.State()), change), Start: journal.Commit(processor.Event(journal.Forked, forked))}
	if lineage := from.Scope().GetLineage(); len(lineage) > 1 && auth.ReachesContext(auth.From(ctx).GetGrant(), &itxv1.Scope{Project: from.Project, Lineage: lineage[:len(lineage)-1]}) {
		spec.Parent = lineage[len(lineage)-2] // So that it stays under the same guards.
	}
	if spec.Start.Records, err = copyAttachments(ctx, from, forked.GetHistory(), to.Path); err != nil {
		return err
	}
	return s.Create(ctx, to, spec)
}

// stateAt returns the agent's state as it was after the event at an offset, or for zero as it is, with its offset.
func stateAt(ctx context.Context, a *Agent, offset int64) (*agentsv1.AgentState, int64, error) {
	if offset == 0 {
		return a.State(), a.offset(), nil
	}
	state := new(agentsv1.AgentState)
	for after := int64(0); after < offset; {
		page, err := a.config.Journal.ReadEvents(ctx, &streamsv1.ReadEventsRequest{Namespace: a.Project, Path: a.Path, AfterOffset: after})
		if err != nil {
			return nil, 0, err
		}
		if offset > page.GetHeadOffset() || len(page.GetEvents()) == 0 {
			return nil, 0, errs.BadRequest.Errorf("atOffset is %d, and the agent's stream ends at %d", offset, page.GetHeadOffset())
		}
		for _, e := range page.GetEvents() {
			if after = e.GetOffset(); after <= offset && e.GetSource().GetCopiedFrom() == nil {
				journal.Reduce(state, e) // The agent's fold has passed these events, so none is damaged.
			}
		}
	}
	if state.GetBirthCertificate() == nil {
		return nil, 0, errs.BadRequest.Errorf("atOffset is %d, which is before the agent's creation, or the start of its stream has been erased", offset)
	}
	return state, offset, nil
}

// copyAttachments returns the records that give the agent at a path the latest attachments of a history, as many as one commit takes.
func copyAttachments(ctx context.Context, a *Agent, history []*agentsv1.Entry, path string) (records []*streamsv1.Record, _ error) {
	room, copied := int64(attachment.MaxTotalBytes), map[string]bool{}
	for _, entry := range slices.Backward(history) {
		for _, ref := range entry.GetAttachments() {
			if copied[ref.GetId()] || ref.GetSize() > room {
				continue
			}
			data, found, err := a.Attachment(ctx, ref.GetId())
			if err != nil {
				return nil, err
			}
			if found {
				records, copied[ref.GetId()], room = append(records, &streamsv1.Record{Key: attachment.Key(path, ref.GetId()), Value: data}), true, room-ref.GetSize()
			}
		}
	}
	return records, nil
}
