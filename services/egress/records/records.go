// Package records reads many of a project's records at once.
package records

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
)

const (
	// PageSize is how many records are read at once.
	PageSize = 256
	// MaxListBytes is the size at which a list that is sent to a caller ends early.
	MaxListBytes = 16 << 20
)

// Read returns, by name, the message stored under keyOf(name). It leaves out the names that have no record.
func Read[T any, P interface {
	*T
	proto.Message
}](ctx context.Context, journal processor.Journal, project string, names []string, keyOf func(name string) string) (map[string]P, error) {
	found := make(map[string]P, len(names))
	for page := range slices.Chunk(names, PageSize) {
		request, nameOf := &streamsv1.ReadRecordsRequest{Namespace: project}, make(map[string]string, len(page))
		for _, name := range page {
			request.Keys, nameOf[keyOf(name)] = append(request.Keys, keyOf(name)), name
		}
		reply, err := journal.ReadRecords(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, record := range reply.GetRecords() {
			message := P(new(T))
			if err := proto.Unmarshal(record.GetValue(), message); err != nil {
				return nil, err
			}
			found[nameOf[record.GetKey()]] = message
		}
	}
	return found, nil
}
