package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/gjson"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/channels"
)

const (
	approvalRequested = processor.TypePrefix + "approval/requested"
	approvalDecided   = processor.TypePrefix + "approval/decided"

	// noticeWork brings the messages about an approval up to date. Its subject is the approval's id and an event's offset.
	noticeWork    = "notice"
	noticesAtOnce = 8
	sendTimeout   = 30 * time.Second
	// updateFor is how long after a decision a service that keeps failing is still asked to show it.
	updateFor = time.Hour
)

// Receive takes events of a project's approvals, and commits the work that follows from them.
func (s *Service) Receive(ctx context.Context, project string, events []*streamsv1.Event) error {
	tenure, err := s.config.Shards.Tenure(project)
	if err != nil {
		return err
	}
	commit := &streamsv1.CommitRequest{Namespace: project, Path: notifiersPath, Essential: true}
	for _, e := range events {
		if e.GetType() == approvalRequested || e.GetType() == approvalDecided {
			subject := fmt.Sprint(gjson.Get(e.GetPayload(), "id").Str, " ", e.GetOffset())
			commit.Due = append(commit.Due, tenure.Due(e.GetCreatedAt().AsTime(), noticeWork, project, subject))
		}
	}
	if len(commit.GetDue()) > 0 {
		_, err = s.config.Journal.Write(ctx, tenure, commit)
	}
	return err
}

// turns has the work on each approval run one piece at a time.
type turns [256]sync.Mutex

func (t *turns) of(id string) *sync.Mutex { return &t[xxhash.Sum64String(id)%uint64(len(t))] }

// A delivery is the messages about one approval, for the length of one piece of work.
type delivery struct {
	*Service
	tenure      *shard.Tenure
	project, id string
	approval    *egressv1.Approval
	notices     *agentsv1.Notices
}

func (d *delivery) key() string { return "notices/" + d.id }

// reconcile sends the notices that a pending approval lacks, or has those of any other show how it ended.
func (s *Service) reconcile(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	d := &delivery{Service: s, tenure: tenure, project: work.GetNamespace(), notices: new(agentsv1.Notices)}
	d.id, _, _ = strings.Cut(work.GetSubject(), " ")
	s.turns.of(d.id).Lock()
	defer s.turns.of(d.id).Unlock()
	ctx = agent.AsMember(ctx, d.project)
	if _, err := s.config.Journal.ReadRecord(ctx, d.project, d.key(), d.notices); err != nil {
		return err
	}
	found, err := egressv1.NewEgressServiceClient(s.config.Conn).GetApproval(ctx, &egressv1.GetApprovalRequest{Ref: d.project, Id: d.id})
	d.approval = found.GetApproval()
	done := &streamsv1.CommitRequest{Done: []*streamsv1.Due{work}, DeleteRecords: []string{d.key()}}
	switch {
	case errs.Is(err, errs.NotFound): // It has been erased.
		err = nil
	case err != nil:
	case isPending(d.approval):
		err, done.DeleteRecords = d.send(ctx), nil
	default:
		if err = d.update(ctx); time.Since(time.UnixMilli(work.GetAt())) > updateFor {
			err = nil
		}
	}
	if err != nil {
		return err
	}
	return d.commit(ctx, done)
}

func (d *delivery) commit(ctx context.Context, commit *streamsv1.CommitRequest) error {
	commit.Namespace, commit.Path, commit.Essential = d.project, notifiersPath, true
	_, err := d.config.Journal.Write(ctx, d.tenure, commit)
	return err
}

// send sends each notice that is not recorded, and records it. A crash in between sends it again, which does less harm
// than a call that no one hears of. It returns an error if any should be tried again.
func (d *delivery) send(ctx context.Context) (again error) {
	targets, err := d.targets(ctx)
	if err != nil {
		return err
	}
	for _, to := range targets {
		sent := &agentsv1.Notices_Sent{Connection: to.connection.Link.GetName(), To: to.address}
		if slices.ContainsFunc(d.notices.GetSent(), func(s *agentsv1.Notices_Sent) bool {
			return s.GetConnection() == sent.GetConnection() && s.GetTo() == sent.GetTo()
		}) {
			continue
		}
		notice := noticeOf(d.approval, to.kind.Fits)
		notice.ID = fmt.Sprintf("%s-%x", d.id, xxhash.Sum64String(sent.GetConnection()+" "+sent.GetTo()))
		if err := d.try(ctx, sent, func(ctx context.Context) error {
			message, err := to.kind.Post(ctx, to.connection.Link, to.address, notice)
			if err == nil {
				sent.Message = message
			}
			return err
		}); err != nil {
			again = err
			continue
		}
		d.notices.Sent = append(d.notices.Sent, sent)
		if err := d.commit(ctx, &streamsv1.CommitRequest{Records: []*streamsv1.Record{processor.Record(d.key(), d.notices)}}); err != nil {
			return err
		}
	}
	return again
}

func (d *delivery) update(ctx context.Context) (again error) {
	for _, sent := range d.notices.GetSent() {
		connection, kind, err := d.connection(ctx, d.project, sent.GetConnection())
		if interactive, ok := kind.(channels.Interactive); ok && sent.GetMessage() != "" {
			err = d.try(ctx, sent, func(ctx context.Context) error {
				return interactive.Update(ctx, connection.Link, sent.GetTo(), sent.GetMessage(), noticeOf(d.approval, kind.Fits).Text)
			})
		}
		again = cmp.Or(again, err)
	}
	return again
}

// try makes a request of a service. It returns the error only if trying again may help, and logs any other.
func (d *delivery) try(ctx context.Context, sent *agentsv1.Notices_Sent, request func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	err := request(bounded)
	if _, refused := errors.AsType[*channels.RetryError](err); err == nil || refused || errs.IsTransient(err) || ctx.Err() != nil {
		return err
	}
	d.config.Log.Warn("a message about a held call was not delivered",
		"project", d.project, "approval", d.id, "connection", sent.GetConnection(), "to", sent.GetTo(), "error", err)
	return nil
}
