package notify

import (
	"cmp"
	"context"
	"slices"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/channels"
	"github.com/itx/itx/services/agents/connections"
)

// answerTimeout is within the three seconds that Slack waits for a hook.
const answerTimeout = 2 * time.Second

// Press decides an approval as the person who pressed its button, and tells them what came of that. It returns only
// an error that may pass.
func (s *Service) Press(ctx context.Context, project string, connection *connections.Connection, press *channels.Press) error {
	approval, err := s.decide(ctx, project, connection.Link.GetName(), press)
	answer := "That decided nothing: you may not decide this call."
	switch {
	case errs.IsTransient(err):
		return err
	case err != nil:
		s.config.Log.Warn("a button decided nothing", "project", project, "connection", connection.Link.GetName(), "approval", press.Approval,
			"user", cmp.Or(press.Presser.GetSlackId(), press.Presser.GetTelegramId()), "error", err)
	case approval.GetAlreadyDecided():
		answer = "It was already decided. " + ending(approval)
	default:
		answer = ending(approval)
	}
	if kind, ok := connection.Kind.(channels.Interactive); ok {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		if err := kind.Answer(ctx, connection.Link, press, answer); err != nil {
			s.config.Log.Info("the answer to a button was not delivered", "project", project, "connection", connection.Link.GetName(), "error", err)
		}
	}
	return nil
}

func (s *Service) decide(ctx context.Context, project, connection string, press *channels.Press) (*egressv1.Approval, error) {
	notifiers, err := s.list(ctx, project)
	if err != nil {
		return nil, err
	}
	// Whoever has a connection's secret can press as anyone, so only a connection that an owner chose for this counts.
	if !slices.ContainsFunc(notifiers, func(n *agentsv1.Notifier) bool { return n.GetConnection() == connection }) {
		return nil, errs.Forbidden.Errorf("no notifier uses the connection")
	}
	press.Presser.Project = project
	person, err := registryv1.NewKeyringServiceClient(s.config.Conn).FindPerson(ctx, press.Presser)
	if err != nil {
		return nil, err
	}
	decided, err := egressv1.NewEgressServiceClient(s.config.Conn).DecideApproval(auth.With(ctx, &itxv1.Envelope{Grant: person.GetGrant()}),
		&egressv1.DecideApprovalRequest{Ref: cmp.Or(person.GetGrant().GetRoot().GetContext(), project), Id: press.Approval, Verdict: press.Verdict})
	return decided.GetApproval(), err
}
