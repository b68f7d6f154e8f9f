package approvals

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/permissions"
)

// isModel reports whether a model wrote or awaits the code that makes a call.
func isModel(caller *itxv1.Envelope) bool {
	return caller.GetAgentWaits() || caller.GetGrant().GetAgent() != "" || auth.IsConfined(auth.Asker(caller).GetGrant())
}

// requireDecider returns an error unless a caller is an owner or an approver, and no model is behind it.
func requireDecider(caller *itxv1.Envelope) error {
	if err := auth.RequireOwner(caller.GetGrant(), "deciding an approval"); err != nil && caller.GetGrant().GetKind() != auth.Approver {
		return err
	}
	if isModel(caller) {
		return errs.Forbidden.Errorf("deciding an approval needs a person, and this call is made for a model")
	}
	return nil
}

// checkApprovers returns an error if an approval names who may decide it, and a grant may not give it a verdict.
func checkApprovers(grant *itxv1.Grant, record *egressv1.ApprovalRecord, verdict string) error {
	person := grant.GetPerson()
	named := func(name string) bool {
		return person != "" && strings.EqualFold(name, person) || slices.Contains(grant.GetGroups(), name)
	}
	for _, list := range record.GetApprovers() {
		if !slices.ContainsFunc(list.GetItems(), named) {
			return errs.Forbidden.Errorf("only %s may decide this call; an owner can withdraw it", strings.Join(list.GetItems(), " or ")).Because("not-an-approver")
		}
	}
	if verdict == approve && len(record.GetApprovers()) > 0 && person != "" && strings.EqualFold(person, record.GetApproval().GetRequestedBy().GetPerson()) {
		return errs.Forbidden.Errorf("you asked for this call, so another of its approvers must approve it").Because("own-call")
	}
	return nil
}

// Decide records the verdict of an owner or an approver. If the approval is not pending, it is returned unchanged.
func (q *Queue) Decide(ctx context.Context, caller *itxv1.Envelope, request *egressv1.DecideApprovalRequest) (*egressv1.Approval, error) {
	if err := cmp.Or(requireDecider(caller), checkRemember(caller, request)); err != nil {
		return nil, err
	}
	v, record, err := q.find(ctx, caller, request.GetId())
	if err != nil {
		return nil, err
	}
	if record.GetApproval().GetState() == pending {
		if err := checkApprovers(caller.GetGrant(), record, request.GetVerdict()); err != nil {
			return nil, err
		}
		asked := &item{entryOf(record), sourcesOf(record.GetCaller(), record.GetEntries())}
		if err := q.reviewer.withdrawEnded(ctx, v.project, []*item{asked}); err != nil {
			return nil, err
		}
	}
	decision := &egressv1.Decision{Verdict: request.GetVerdict(), Reason: request.GetReason(), By: auth.Source(caller), At: now()}
	a, err := v.give(ctx, request.GetId(), decision)
	if err != nil || !request.GetRemember() || record.GetNeed() == nil || a.GetState() != approved {
		return a, err
	}
	// This is done for a repeated approval too, so that a caller who lost the reply can ask again.
	permission, err := q.Permit(ctx, caller, permissions.Remembered(record.GetCaller(), record.GetNeed(), request.GetScope()))
	if err != nil {
		return nil, errs.From(err).Prefixf("the call is approved, and was not remembered")
	}
	a.Decision = proto.CloneOf(a.GetDecision())
	a.Decision.PermissionId = permission.GetId()
	return a, nil
}

func checkRemember(caller *itxv1.Envelope, request *egressv1.DecideApprovalRequest) error {
	switch {
	case !request.GetRemember() && request.GetScope() != "":
		return errs.BadRequest.Errorf("scope says whom a permission covers, so it needs remember")
	case !request.GetRemember():
		return nil
	case request.GetVerdict() != approve:
		return errs.BadRequest.Errorf("only an approval can be remembered; to refuse such calls from now on, add a rule or a gate that denies them")
	}
	return auth.RequireOwner(caller.GetGrant(), "remembering an approval")
}

// give records a decision, and returns the approval as v may see it.
func (v viewer) give(ctx context.Context, id string, decision *egressv1.Decision) (*egressv1.Approval, error) {
	record, taken, err := v.decide(ctx, id, decision)
	if err != nil {
		return nil, err
	}
	a := v.show(record)
	if a == nil {
		return nil, errNoApproval(id)
	}
	a.AlreadyDecided = !taken
	return a, nil
}

// Withdraw takes back a call that has not gone out. If it has, or has ended, the approval is returned unchanged.
func (q *Queue) Withdraw(ctx context.Context, caller *itxv1.Envelope, id string) (*egressv1.Approval, error) {
	v, record, err := q.find(ctx, caller, id)
	if err != nil {
		return nil, err
	}
	grant, asker := auth.Asker(caller).GetGrant(), auth.Asker(record.GetCaller())
	switch {
	case grant.GetKind() == auth.Approver:
		return nil, errs.Forbidden.Errorf("an approver cannot withdraw a call; reject it")
	case auth.IsConfined(grant) && !record.GetErased() && (!auth.ReachesContext(grant, asker.GetOrigin()) || !auth.Overrules(grant, asker.GetGrant())):
		return nil, errs.Forbidden.Errorf("someone with more access asked for this call, and only they or an owner can withdraw it")
	}
	return v.give(ctx, id, &egressv1.Decision{Verdict: withdraw, By: auth.Source(caller), At: now()})
}

// Permit stores an owner's permission, and releases the held calls that it covers.
func (q *Queue) Permit(ctx context.Context, caller *itxv1.Envelope, wanted *egressv1.Permission) (*egressv1.Permission, error) {
	if err := cmp.Or(auth.RequireOwner(caller.GetGrant(), "making a permission"), requireDecider(caller)); err != nil {
		return nil, err
	}
	p, err := q.project(ctx, caller.GetOrigin().GetProject())
	if err != nil {
		return nil, err
	}
	stored, err := q.config.Permissions.Project(ctx, p.id)
	if err != nil {
		return nil, err
	}
	permission, err := stored.Grant(ctx, caller, wanted)
	if err != nil {
		return nil, err
	}
	return permission, q.reviewer.releasePermitted(ctx, p)
}

// CheckDeciders says which of some grants may approve a call. None may if there is no such approval.
func (q *Queue) CheckDeciders(ctx context.Context, request *egressv1.CheckDecidersRequest) (allowed []bool, _ error) {
	p, err := q.project(ctx, request.GetNamespace())
	if err != nil {
		return nil, err
	}
	record, err := p.read(ctx, request.GetApprovalId())
	lineage := lineageOf(record.GetCaller())
	for _, grant := range request.GetGrants() {
		allowed = append(allowed, auth.InProject(grant, p.id) && requireDecider(&itxv1.Envelope{Grant: grant}) == nil &&
			viewer{project: p, grant: grant, context: p.id}.sees(lineage) && checkApprovers(grant, record, approve) == nil)
	}
	return allowed, err
}
