package approvals

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/services/egress/fetch"
)

// The states of an approval.
const (
	pending   = "pending"
	approved  = "approved"
	rejected  = "rejected"
	expired   = "expired"
	withdrawn = "withdrawn"
)

// The verdicts of a decision.
const (
	approve  = "approve"
	reject   = "reject"
	withdraw = "withdraw"
)

var stateAfter = map[string]string{approve: approved, reject: rejected, withdraw: withdrawn}

const (
	defaultTimeout = 24 * time.Hour
	maxTimeout     = 30 * 24 * time.Hour
)

// An approval has two records: the whole of it, and a small entry by which lists select it.
func approvalKey(id string) string { return streampath.Record(streampath.Approvals, "call/"+id) }
func entryKey(id string) string    { return streampath.Record(streampath.Approvals, "entry/"+id) }

func now() *timestamppb.Timestamp { return timestamppb.New(time.Now().Truncate(time.Millisecond)) }

// hash returns a short name for some texts that no other texts have.
func hash(texts ...string) string {
	h := sha256.New()
	for _, text := range texts {
		h.Write(binary.AppendUvarint(nil, uint64(len(text))))
		h.Write([]byte(text))
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// askedFrom returns the context that first asked for a call, unless that is in another project.
func askedFrom(caller *itxv1.Envelope) *itxv1.Scope {
	if at := auth.Asker(caller).GetOrigin(); at.GetProject() == caller.GetOrigin().GetProject() {
		return at
	}
	return caller.GetOrigin()
}

// lineageOf returns the contexts that see a call: those above whoever asked, and those above where it was held.
func lineageOf(caller *itxv1.Envelope) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(askedFrom(caller).GetLineage(), caller.GetOrigin().GetLineage()))))
}

// newApproval returns a pending approval of a call. It expires after timeoutMs, or if that is 0, the default.
func newApproval(caller *itxv1.Envelope, call *egressv1.Call, timeoutMs int64) *egressv1.ApprovalRecord {
	created, timeout := now(), defaultTimeout
	if timeoutMs > 0 {
		timeout = time.Duration(min(timeoutMs, maxTimeout.Milliseconds())) * time.Millisecond
	}
	by, from := auth.Source(auth.Asker(caller)), askedFrom(caller)
	by.ExecutionId, by.Trail = cmp.Or(caller.GetExecutionId(), by.GetExecutionId()), caller.GetTrail()
	return &egressv1.ApprovalRecord{Caller: caller, Approval: &egressv1.Approval{
		Id:    ident.New(fmt.Sprintf("apr_%014x", time.Now().UnixMicro())),
		State: pending, Call: call, Context: from.GetContext(), ContextName: from.GetName(), AncestorNames: from.GetAncestorNames(),
		RequestedBy: by, CreatedAt: created, ExpiresAt: timestamppb.New(created.AsTime().Add(timeout)),
	}}
}

// requestApproval is [newApproval] for a request.
func requestApproval(caller *itxv1.Envelope, held *fetch.Held) *egressv1.ApprovalRecord {
	record := newApproval(caller, held.Call, held.Rule.GetTimeoutMs())
	record.Options, record.Need = held.Options, held.Need
	record.Approval.Rule, record.Approval.ByDefault, record.Approval.Reasons = held.Rule.GetKey(), held.Need != nil, []string{held.Reason}
	addApprovers(record, &egressv1.Names{Items: held.Rule.GetApprovers()})
	return record
}

// callApproval is [newApproval] for a call of a capability.
func callApproval(request *egressv1.HoldRequest) *egressv1.ApprovalRecord {
	call := &egressv1.Call{Context: request.GetContext(), Path: request.GetPath(), Args: request.GetArgs()}
	record := newApproval(request.GetCaller(), call, request.GetTimeoutMs())
	record.ProvisionId, record.Entries = request.GetProvisionId(), request.GetEntries()
	record.Digest = hash(append([]string{call.GetContext(), call.GetArgs()}, call.GetPath()...)...)
	record.Approval.Gates, record.Approval.ByDefault, record.Approval.Reasons = request.GetGuardIds(), request.GetByDefault(), request.GetReasons()
	if request.GetByDefault() {
		record.Need = &egressv1.Need{Paths: append([]*egressv1.Names{{Items: request.GetPath()}}, request.GetSpellings()...)}
	}
	addApprovers(record, request.GetApprovers()...)
	return record
}

func addApprovers(record *egressv1.ApprovalRecord, lists ...*egressv1.Names) {
	for _, list := range lists {
		if len(list.GetItems()) > 0 {
			record.Approvers = append(record.Approvers, list)
		}
		for _, name := range list.GetItems() {
			if !slices.Contains(record.GetApproval().GetApprovers(), name) {
				record.Approval.Approvers = append(record.Approval.Approvers, name)
			}
		}
	}
}

// permittable returns what a permission must cover to answer an approval, or nil if none can.
func permittable(record *egressv1.ApprovalRecord) *egressv1.Need {
	if len(record.GetApproval().GetGates()) > 0 || len(record.GetApprovers()) > 0 {
		return nil
	}
	return record.GetNeed()
}

func entryOf(record *egressv1.ApprovalRecord) *egressv1.ApprovalEntry {
	a := record.GetApproval()
	entry := &egressv1.ApprovalEntry{Id: a.GetId(), State: a.GetState(), Lineage: lineageOf(record.GetCaller()), Erased: record.GetErased()}
	if a.GetState() == pending {
		entry.Caller, entry.Entries, entry.Need, entry.Digest = record.GetCaller(), record.GetEntries(), permittable(record), record.GetDigest()
	} else if isSettled(a) {
		entry.SettledAt = now()
	}
	return entry
}

// saveCommit returns a commit that stores a record, with events. A full project refuses only a new approval, so
// that those which it has can end.
func saveCommit(record *egressv1.ApprovalRecord, events ...*streamsv1.EventInput) *streamsv1.CommitRequest {
	a := record.GetApproval()
	return &streamsv1.CommitRequest{
		Events:    events,
		Records:   []*streamsv1.Record{processor.Record(approvalKey(a.GetId()), record), processor.Record(entryKey(a.GetId()), entryOf(record))},
		Essential: a.GetState() != pending,
	}
}

func settledEvent(record *egressv1.ApprovalRecord) *streamsv1.EventInput {
	a := record.GetApproval()
	return processor.Event(approvalSettled, &egressv1.ApprovalSettled{
		Id: a.GetId(), State: a.GetState(), Outcome: a.GetOutcome(), ExecutionId: a.GetRequestedBy().GetExecutionId(), CallKey: record.GetCaller().GetCallKey(),
	})
}

func isSettled(a *egressv1.Approval) bool {
	return a.GetOutcome() != nil || a.GetState() != pending && a.GetState() != approved
}

// unreleased reports whether a call is approved, and has not begun to go out.
func unreleased(record *egressv1.ApprovalRecord) bool {
	return record.GetApproval().GetState() == approved && !record.GetReleased() && record.GetApproval().GetOutcome() == nil
}
