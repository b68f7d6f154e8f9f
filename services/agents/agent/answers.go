package agent

import (
	"cmp"
	"context"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/journal"
)

// AwaitAnswer waits for the end of the turn that deals with the message at an offset, and returns the last thing
// that the agent said in it. It fails if the agent pauses first.
func (a *Agent) AwaitAnswer(ctx context.Context, message int64) (*agentsv1.AwaitAnswerResponse, error) {
	if a.Birth() == nil {
		return nil, cmp.Or(a.Tenure().Check(), errDeleted)
	}
	ctx, release := a.during(ctx)
	defer release()
	var pause *agentsv1.Paused
	ended := a.Until(ctx, time.Time{}, func(state *agentsv1.AgentState) bool {
		if state.GetEndedThroughOffset() >= message {
			return true
		}
		if !journal.Working(state) {
			pause = state.GetPaused()
		}
		return pause != nil
	})
	switch {
	case !ended:
		return nil, context.Cause(ctx)
	case pause != nil:
		return nil, errs.LimitExceeded.Errorf("the agent is paused: %s", pause.GetMessage()).Because(errs.Reason(pause.GetReason()))
	}
	return readAnswer(ctx, a, message)
}

func readAnswer(ctx context.Context, a *Agent, message int64) (*agentsv1.AwaitAnswerResponse, error) {
	var said *streamsv1.Event
	for after := message; ; {
		page, err := a.config.Journal.ReadEvents(ctx, &streamsv1.ReadEventsRequest{Namespace: a.Project, Path: a.Path, AfterOffset: after})
		if err != nil || len(page.GetEvents()) == 0 {
			return nil, cmp.Or(err, errDeleted)
		}
		for _, e := range page.GetEvents() {
			after = e.GetOffset()
			switch {
			case e.GetSource().GetCopiedFrom() != nil:
			case e.GetType() == journal.MessageSent:
				said = e
			case e.GetType() == journal.TurnEnded:
				ended, err := processor.Decode[agentsv1.TurnEnded](e)
				if err != nil {
					return nil, err
				}
				if ended.GetThroughOffset() >= message {
					sent, err := processor.Decode[agentsv1.MessageSent](said)
					return &agentsv1.AwaitAnswerResponse{Text: sent.GetText(), Error: ended.GetError()}, err
				}
				said = nil
			}
		}
	}
}
