package tree

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/bulk"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/services/registry/capability"
)

// The records that list a project's contexts.

// baseKey returns the key of the record that lists the context with a base. Its descendants' keys come right after it.
func baseKey(base string) string { return "context" + base }

// childrenOf returns the path under which the bases of a context's children lie.
func childrenOf(base string) string { return streampath.Join(base, "") }

// nameKey returns the key of the record that says which child of a context has a name.
func nameKey(parent, name string) string { return streampath.Record(JournalOf(parent), "child/"+name) }

// childNamed returns the child that has a name, or nil.
func (t *Tree) childNamed(ctx context.Context, parent *Node, name string) (*Node, error) {
	var child registryv1.ContextInfo
	if _, err := t.Journal.ReadRecord(ctx, parent.scope.GetProject(), nameKey(parent.ID(), name), &child); err != nil {
		return nil, err
	}
	return t.Find(ctx, child.GetId())
}

// Children returns the children of a context that have names, by name. Agents' contexts are not among them.
func (t *Tree) Children(ctx context.Context, n *Node) (children []*Node, _ error) {
	named, err := AllRecords[registryv1.ContextInfo](ctx, t.Journal, n.scope.GetProject(), nameKey(n.ID(), ""))
	for _, info := range named {
		child, err := t.Find(ctx, info.GetId())
		if err != nil {
			return nil, err
		}
		if child != nil {
			children = append(children, child)
		}
	}
	return children, err
}

// below returns a page of the contexts under a base, starting after the one whose base is after.
func (t *Tree) below(ctx context.Context, project, base, after string, limit int32) ([]*registryv1.ContextInfo, error) {
	return ReadRecords[registryv1.ContextInfo](ctx, t.Journal, &streamsv1.ReadRecordsRequest{
		Namespace: project, Prefix: baseKey(childrenOf(base)), After: baseKey(after), Limit: limit,
	})
}

// eachBelow calls visit with the id of each context under a base, several at once.
func (t *Tree) eachBelow(ctx context.Context, project, base string, visit func(ctx context.Context, id string) error) error {
	for after := ""; ; {
		page, err := t.below(ctx, project, base, after, 0)
		if err != nil || len(page) == 0 {
			return err
		}
		visits, ctx := errgroup.WithContext(ctx)
		visits.SetLimit(32)
		for _, info := range page {
			after = info.GetBase()
			visits.Go(func() error { return visit(ctx, info.GetId()) })
		}
		if err := visits.Wait(); err != nil {
			return err
		}
	}
}

// Walk calls visit with a context, and then with each of its descendants, several at once.
func (t *Tree) Walk(ctx context.Context, top *Node, visit func(context.Context, *Node) error) error {
	if err := visit(ctx, top); err != nil {
		return err
	}
	return t.eachBelow(ctx, top.scope.GetProject(), top.scope.GetBase(), func(ctx context.Context, id string) error {
		n, err := t.Find(ctx, id)
		if err != nil || n == nil {
			return err
		}
		return visit(ctx, n)
	})
}

// AtBase returns the context below a project that has a base, or nil.
func (t *Tree) AtBase(ctx context.Context, project, base string) (*Node, error) {
	var info registryv1.ContextInfo
	if _, err := t.Journal.ReadRecord(ctx, project, baseKey(base), &info); err != nil {
		return nil, err
	}
	return t.Find(ctx, info.GetId())
}

// ReadRecords returns the messages in the records that a request finds.
func ReadRecords[T any, P capability.Message[T]](ctx context.Context, journal processor.Journal, request *streamsv1.ReadRecordsRequest) (all []P, _ error) {
	found, err := journal.ReadRecords(ctx, request)
	for _, record := range found.GetRecords() {
		m := P(new(T))
		if err := proto.Unmarshal(record.GetValue(), m); err != nil {
			return nil, err
		}
		all = append(all, m)
	}
	return all, err
}

// AllRecords returns the messages in all the records under a prefix, in order. They must be small.
func AllRecords[T any, P capability.Message[T]](ctx context.Context, journal processor.Journal, namespace, prefix string) (all []P, _ error) {
	for record, err := range (bulk.Reader{Journal: journal, Namespace: namespace}).Scan(ctx, prefix) {
		m := P(new(T))
		if err := cmp.Or(err, proto.Unmarshal(record.GetValue(), m)); err != nil {
			return nil, err
		}
		all = append(all, m)
	}
	return all, nil
}
