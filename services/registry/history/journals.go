package history

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/tree"
	"github.com/itx/itx/services/registry/usage"
)

// The events of a run in its context's journal, which its state does not depend on, and the field that names the run.
const (
	runEvents  = tree.HostEvents + "script-run-*"
	runSettled = tree.HostEvents + "script-run-settled"
	runField   = "executionId"
)

// logsName is the stream, under a context's base, that has the logs of its stored code.
const logsName = "/itx/logs"

// Journals is the [tree.History] of the runs in contexts' journals, and of the logs of stored code.
type Journals struct{ Tree *tree.Tree }

// Forget implements [tree.History]. Journals and logs are deleted with their contexts.
func (Journals) Forget(context.Context, *registryv1.Deletion) error { return nil }

// EraseBefore implements [tree.History].
func (j Journals) EraseBefore(ctx context.Context, project *tree.Node, before time.Time) error {
	id := project.ID()
	for after := ""; ; {
		page, err := j.Tree.Journal.ListStreams(ctx, &streamsv1.ListStreamsRequest{Namespace: id, After: after})
		if err != nil || len(page.GetPaths()) == 0 {
			return err
		}
		for _, after = range page.GetPaths() {
			if strings.HasSuffix(after, logsName) {
				_, err = j.Tree.Journal.Erase(ctx, &streamsv1.EraseRequest{Namespace: id, Path: after, BeforeTime: timestamppb.New(before), DeliveredOnly: true})
			} else if contextOf(id, after) != "" {
				_, err = j.eraseRuns(ctx, &streamsv1.EraseRequest{Namespace: id, Path: after, BeforeTime: timestamppb.New(before), DeliveredOnly: true})
			}
			if err != nil {
				return err
			}
		}
	}
}

// contextOf returns the id of the context whose journal is at a path, or "".
func contextOf(project, path string) string {
	for _, id := range []string{project, strings.TrimPrefix(path, "/itx/")} {
		if tree.JournalOf(id) == path {
			return id
		}
	}
	return ""
}

// eraseRuns erases, each as a whole, the runs whose last event a request selects by its time, offset and delivery.
func (j Journals) eraseRuns(ctx context.Context, bounds *streamsv1.EraseRequest) (erased int64, _ error) {
	read := &streamsv1.ReadEventsRequest{Namespace: bounds.GetNamespace(), Path: bounds.GetPath(), EventTypes: []string{runSettled}}
	for {
		page, err := j.Tree.Journal.ReadEvents(ctx, read)
		if err != nil {
			return erased, err
		}
		request := &streamsv1.EraseRequest{Namespace: read.GetNamespace(), Path: read.GetPath(), EventTypes: []string{runEvents}, Field: runField, ForgetKeys: true}
		for _, settled := range page.GetEvents() {
			if !selects(bounds, settled, page.GetDeliveredOffset()) {
				break
			}
			request.Values = append(request.Values, gjson.Get(settled.GetPayload(), runField).Str)
			read.AfterOffset, request.BeforeOffset = settled.GetOffset(), new(settled.GetOffset()+1)
		}
		if len(request.GetValues()) == 0 {
			return erased, nil
		}
		reply, err := j.Tree.Journal.Erase(ctx, request)
		if err != nil {
			return erased, err
		}
		erased += reply.GetErased()
	}
}

func selects(bounds *streamsv1.EraseRequest, e *streamsv1.Event, delivered int64) bool {
	return (bounds.BeforeOffset == nil || e.GetOffset() < bounds.GetBeforeOffset()) &&
		(bounds.GetBeforeTime() == nil || e.GetCreatedAt().AsTime().Before(bounds.GetBeforeTime().AsTime())) &&
		(!bounds.GetDeliveredOnly() || e.GetOffset() <= delivered)
}

// TrimJournal implements [registryv1.AuthorityServiceServer]. Of a context's journal it keeps the runs that had not
// settled before the offset, and the context's state as a checkpoint.
func (j Journals) TrimJournal(ctx context.Context, request *registryv1.TrimJournalRequest) (*registryv1.TrimJournalResponse, error) {
	caller, err := j.Tree.EnterAsOwner(ctx, request.GetRef(), "trimming one of the platform's streams")
	if err != nil {
		return nil, err
	}
	project, path := caller.Project().ID(), request.GetPath()
	bounds := &streamsv1.EraseRequest{Namespace: project, Path: path, BeforeOffset: new(request.GetBeforeOffset())}
	if strings.HasSuffix(path, logsName) || path == usage.Path {
		reply, err := j.Tree.Journal.Erase(ctx, bounds)
		return &registryv1.TrimJournalResponse{Erased: reply.GetErased()}, err
	}
	n, err := j.Tree.Find(ctx, contextOf(project, path))
	if err != nil || n == nil || n.Project() != caller.Project() {
		return nil, cmp.Or[error](err, errs.Forbidden.Errorf("itx keeps state in the stream %q; `itx history erase` erases old runs, approvals and logs", path))
	}
	runs, err := j.eraseRuns(ctx, bounds)
	if err != nil {
		return nil, err
	}
	bounds.Field, bounds.Values, bounds.ForgetKeys = runField, []string{""}, true
	others, err := n.Fold.Erase(ctx, bounds)
	return &registryv1.TrimJournalResponse{Erased: runs + others}, err
}
