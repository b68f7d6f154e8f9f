package approvals

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/bulk"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/streampath"
)

const (
	// maxKeptBytes is how much of a response's body is kept for a durable run.
	maxKeptBytes = 16 << 20
	// webhookMemory is how long the retries of a webhook's delivery get the same refusal, and are not asked about again.
	webhookMemory = 10 * time.Minute
	sealPurpose   = "approval-outcome"
)

// callName returns the name under which all approvals of one call of a run lie. The registry adds a "+" to the key
// of a call that it releases.
func callName(callKey string) string { return hash(strings.TrimRight(callKey, "+")) + "/" }

func repeatsPrefix(callKey string) string {
	return streampath.Record(streampath.Approvals, "repeat/"+callName(callKey))
}
func keptPrefix(callKey string) string {
	return streampath.Record(streampath.Approvals, "kept/"+callName(callKey))
}

// repeatKey returns the key of the record that has an approval's id for when its call is made again, or "" if
// that will not happen.
func repeatKey(record *egressv1.ApprovalRecord) string {
	key := record.GetCaller().GetCallKey()
	if record.GetWebhook() != "" {
		key = record.GetCaller().GetOrigin().GetContext() + " " + record.GetWebhook()
	}
	if key == "" || record.GetDigest() == "" {
		return ""
	}
	return repeatsPrefix(key) + hash(key, record.GetDigest())
}

// hasAny reports whether the project has ever held a call.
func (p *project) hasAny() bool { return p.fold.View(func(*egressv1.PendingApprovals) {}) > 0 }

// earlier returns the approval that the same call got when it was made before, or nil.
func (p *project) earlier(ctx context.Context, again *egressv1.ApprovalRecord) (*egressv1.ApprovalRecord, error) {
	key := repeatKey(again)
	if key == "" {
		return nil, nil
	}
	found, err := p.records().Get(ctx, key)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	first, err := p.read(ctx, string(found[key]))
	if a := first.GetApproval(); first.GetWebhook() != "" && isSettled(a) && a.GetOutcome().GetStatus()/100 != 2 {
		// A delivery that was sent and failed, or that no one refused lately, is a new question.
		if a.GetOutcome() != nil || time.Since(a.GetDecision().GetAt().AsTime()) > webhookMemory {
			return nil, err
		}
	}
	return first, err
}

func (p *project) records() bulk.Reader { return bulk.Reader{Journal: p.journal, Namespace: p.id} }

// Recall returns the first approval of a durable run's call, or nil if it was not held.
func (q *Queue) Recall(ctx context.Context, caller *itxv1.Envelope) (*egressv1.Approval, error) {
	p, err := q.project(ctx, caller.GetOrigin().GetProject())
	if err != nil {
		return nil, err
	}
	ids, err := p.approvalsOf(ctx, caller.GetCallKey())
	if len(ids) == 0 {
		return nil, err
	}
	record, err := p.read(ctx, ids[0])
	return record.GetApproval(), err
}

// approvalsOf returns the ids of the approvals of a durable run's call, oldest first.
func (p *project) approvalsOf(ctx context.Context, callKey string) (ids []string, _ error) {
	for record, err := range p.records().Scan(ctx, repeatsPrefix(callKey)) {
		if err != nil {
			return nil, err
		}
		ids = append(ids, string(record.GetValue()))
	}
	slices.Sort(ids)
	return ids, p.fold.Tenure().Check()
}

func keptKey(record *egressv1.ApprovalRecord) string {
	return keptPrefix(record.GetCaller().GetCallKey()) + record.GetApproval().GetId()
}

// keptRecords returns the records that hold an outcome: its size, and its pieces.
func keptRecords(record *egressv1.ApprovalRecord, kept *egressv1.KeptOutcome) []*streamsv1.Record {
	if kept == nil {
		return nil
	}
	data := processor.Record("", kept).GetValue()
	return append(bulk.Split(keptKey(record), data), processor.Record(keptKey(record), wrapperspb.Int64(int64(len(data)))))
}

// kept returns the whole outcome of a settled approval, or nil if it is not kept.
func (q *Queue) kept(ctx context.Context, record *egressv1.ApprovalRecord) (*egressv1.KeptOutcome, error) {
	if record.GetCaller().GetCallKey() == "" {
		return nil, nil
	}
	project, size, kept := record.GetCaller().GetOrigin().GetProject(), new(wrapperspb.Int64Value), new(egressv1.KeptOutcome)
	if found, err := q.config.Journal.ReadRecord(ctx, project, keptKey(record), size); err != nil || !found {
		return nil, err
	}
	err := bulk.Reader{Journal: q.config.Journal, Namespace: project}.Read(ctx, []bulk.Ref{{Key: keptKey(record), Size: size.GetValue()}}, func(_ int, data []byte) error {
		return proto.Unmarshal(data, kept)
	})
	if err == nil && kept.GetSealed() {
		kept.Result, err = q.config.Keys.Recover(ctx, q.config.Journal, sealPurpose, kept.GetResult())
	}
	return kept, err
}

// DropOutcome erases the whole outcomes that were kept for a call. Its approvals still keep it from being made again.
func (q *Queue) DropOutcome(ctx context.Context, project, callKey string) error {
	p, err := q.project(ctx, project)
	if err != nil {
		return err
	}
	return p.fold.Note(ctx, &streamsv1.CommitRequest{DeleteRecordPrefixes: []string{keptPrefix(callKey)}, Essential: true})
}
