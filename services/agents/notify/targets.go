package notify

import (
	"context"
	"slices"
	"strings"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/channels"
	"github.com/itx/itx/services/agents/connections"
)

// A target is where one notice goes.
type target struct {
	connection *connections.Connection
	kind       channels.Notifier
	address    string
}

// A person is someone whose role covers the context that asked.
type person struct {
	*registryv1.Person
	mayDecide bool
}

// targets returns where the project's notifiers send the approval.
func (d *delivery) targets(ctx context.Context) (targets []target, _ error) {
	notifiers, err := d.list(ctx, d.project)
	if err != nil || len(notifiers) == 0 {
		return nil, err
	}
	asker, err := registryv1.NewAuthorityServiceClient(d.config.Conn).Admit(ctx, &registryv1.AdmitRequest{Grant: auth.Installed(nil, d.project), Ref: d.approval.GetContext()})
	if errs.Is(err, errs.NotFound) { // The call is about to be withdrawn.
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	people, err := d.people(ctx)
	if err != nil {
		return nil, err
	}
	for _, n := range notifiers {
		if !slices.Contains(asker.GetOrigin().GetLineage(), n.GetContext()) {
			continue
		}
		connection, kind, err := d.connection(ctx, d.project, n.GetConnection())
		if err != nil {
			return nil, err
		}
		if connection == nil {
			d.config.Log.Warn("a notifier's connection is gone", "project", d.project, "notifier", n.GetKey(), "connection", n.GetConnection())
			continue
		}
		for _, address := range addresses(n, kind, people) {
			targets = append(targets, target{connection, kind, address})
		}
	}
	return targets, nil
}

func (d *delivery) people(ctx context.Context) (people []person, _ error) {
	listed, err := registryv1.NewKeyringServiceClient(d.config.Conn).ListDeciders(ctx, &registryv1.ListDecidersRequest{Context: d.approval.GetContext()})
	if err != nil {
		return nil, err
	}
	request := &egressv1.CheckDecidersRequest{Namespace: d.project, ApprovalId: d.id}
	for _, decider := range listed.GetDeciders() {
		request.Grants = append(request.Grants, decider.GetGrant())
	}
	checked, err := egressv1.NewHoldServiceClient(d.config.Conn).CheckDeciders(ctx, request)
	for i, allowed := range checked.GetAllowed() {
		people = append(people, person{listed.GetDeciders()[i].GetPerson(), allowed})
	}
	return people, err
}

// addresses returns where one notifier sends. A person is told only of what they may decide. Any other address is
// a place that an owner chose.
func addresses(n *agentsv1.Notifier, kind channels.Notifier, people []person) (found []string) {
	named := false
	for _, p := range people {
		address := kind.Address(p.Person)
		isNamed := n.GetTo() != "" && (strings.EqualFold(n.GetTo(), p.GetEmail()) || n.GetTo() == address)
		named = named || isNamed
		if address != "" && p.mayDecide && (isNamed || n.GetTo() == "") {
			found = append(found, address)
		}
	}
	if !named && kind.CheckAddress(n.GetTo()) == nil {
		found = append(found, n.GetTo())
	}
	return found
}
