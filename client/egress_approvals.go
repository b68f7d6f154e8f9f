package client

import (
	"context"
	"iter"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
)

type (
	// An Approval is a call that waits for a person, or did.
	Approval = egressv1.Approval
	// A Permission lets confined code make calls that would be held by default.
	Permission = egressv1.Permission
	// A Rule allows, denies or holds the requests that its Match selects.
	Rule = egressv1.Rule
	// A Match selects the requests of a [Rule].
	Match = egressv1.Match
)

// SetRules replaces the project's rules. Only the admin or a member may.
func (h Handle) SetRules(ctx context.Context, rules ...*Rule) error {
	_, err := once(ctx, h.client.egress.SetRules, &egressv1.SetRulesRequest{Ref: h.ref, Rules: rules})
	return err
}

// Rules returns the project's rules, in order.
func (h Handle) Rules(ctx context.Context) ([]*Rule, error) {
	reply, err := repeat(ctx, h.client.egress.GetRules, &egressv1.GetRulesRequest{Ref: h.ref})
	return reply.GetRules(), err
}

// Approvals has the held calls and the permissions of a context and its descendants.
type Approvals struct{ h Handle }

// Approvals returns those of the handle's context.
func (h Handle) Approvals() Approvals { return Approvals{h} }

// List iterates over the approvals in a state, such as "pending", or for "" over all. The oldest come first.
func (a Approvals) List(ctx context.Context, state string) iter.Seq2[*Approval, error] {
	return pages((*Approval).GetId, func(after string) ([]*Approval, error) {
		reply, err := repeat(ctx, a.h.client.egress.ListApprovals, &egressv1.ListApprovalsRequest{Ref: a.h.ref, State: state, After: after, Limit: pageSize})
		return reply.GetApprovals(), err
	})
}

// Get returns one approval.
func (a Approvals) Get(ctx context.Context, id string) (*Approval, error) {
	reply, err := repeat(ctx, a.h.client.egress.GetApproval, &egressv1.GetApprovalRequest{Ref: a.h.ref, Id: id})
	return reply.GetApproval(), err
}

// A Decision answers a held call.
type Decision struct {
	// Verdict is "approve" or "reject".
	Verdict, Reason string
	// Remember makes a permission for calls like it. Scope, "context" or "project", changes whom that covers.
	Remember bool
	Scope    string
}

// Decide approves or rejects a held call. If it was decided before, the result has AlreadyDecided.
func (a Approvals) Decide(ctx context.Context, id string, d Decision) (*Approval, error) {
	reply, err := repeat(ctx, a.h.client.egress.DecideApproval, &egressv1.DecideApprovalRequest{
		Ref: a.h.ref, Id: id, Verdict: d.Verdict, Reason: d.Reason, Remember: d.Remember, Scope: d.Scope,
	})
	return reply.GetApproval(), err
}

// Withdraw takes back a held call, which is then never made.
func (a Approvals) Withdraw(ctx context.Context, id string) (*Approval, error) {
	reply, err := repeat(ctx, a.h.client.egress.WithdrawApproval, &egressv1.WithdrawApprovalRequest{Ref: a.h.ref, Id: id})
	return reply.GetApproval(), err
}

// Resume lets the approved calls go on that a restore has paused, and returns their ids.
func (a Approvals) Resume(ctx context.Context) ([]string, error) {
	reply, err := repeat(ctx, a.h.client.egress.ResumeApprovals, &egressv1.ResumeApprovalsRequest{Ref: a.h.ref})
	return reply.GetResumed(), err
}

// Permit makes a permission with the Host and Methods, or the Path, of p. It covers the handle's context, unless
// p has a Context, a Channel or a Template.
func (a Approvals) Permit(ctx context.Context, p *Permission) (*Permission, error) {
	reply, err := repeat(ctx, a.h.client.egress.Permit, &egressv1.PermitRequest{
		Ref: a.h.ref, Context: p.GetContext(), Channel: p.GetChannel(), Template: p.GetTemplate(), Host: p.GetHost(), Methods: p.GetMethods(), Path: p.GetPath(),
	})
	return reply.GetPermission(), err
}

// Permissions returns those of a project, or those that cover a context.
func (a Approvals) Permissions(ctx context.Context) ([]*Permission, error) {
	reply, err := repeat(ctx, a.h.client.egress.ListPermissions, &egressv1.ListPermissionsRequest{Ref: a.h.ref})
	return reply.GetPermissions(), err
}

// Forget revokes a permission.
func (a Approvals) Forget(ctx context.Context, id string) error {
	_, err := once(ctx, a.h.client.egress.ForgetPermission, &egressv1.ForgetPermissionRequest{Ref: a.h.ref, Id: id})
	return err
}
