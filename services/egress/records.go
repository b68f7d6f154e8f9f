package egress

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
)

const (
	// recordsPage is how many records are read at once.
	recordsPage = 256
	// maxPageBytes is the size at which a list ends early.
	maxPageBytes = 16 << 20
)

// readEach returns the messages in the records of some names, for those that have one.
func readEach[T any, P interface {
	*T
	proto.Message
}](ctx context.Context, journal processor.Journal, project string, names []string, keyOf func(name string) string) (map[string]P, error) {
	found := make(map[string]P, len(names))
	for page := range slices.Chunk(names, recordsPage) {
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
