package streams

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/paging"
)

const (
	// maxPageBytes keeps a reply under the 4 MiB that gRPC clients accept by default.
	maxPageBytes = 2 << 20
	// scanStep is how many events one scan of the store looks at for a selector.
	scanStep = 2048
)

// A selector chooses events. A nil one chooses all.
type selector func(*streamsv1.Event) (bool, error)

func byType(types []string) selector {
	if len(types) == 0 {
		return nil
	}
	return func(e *streamsv1.Event) (bool, error) { return hasType(types, e.GetType()), nil }
}

func hasType(types []string, eventType string) bool {
	return len(types) == 0 || slices.ContainsFunc(types, func(pattern string) bool {
		prefix, wild := strings.CutSuffix(pattern, "*")
		return pattern == eventType || wild && strings.HasPrefix(eventType, prefix)
	})
}

// A page is the selected events from a run of a stream.
type page struct {
	events []*streamsv1.Event
	cursor int64 // the last offset of the run
	bytes  int
}

// read returns the selected events after one offset and up to another, as many as fit a page of a length and a size.
func (s *Service) read(ctx context.Context, st *stream, after, upTo int64, limit, maxBytes int, selects selector) (page, error) {
	p := page{cursor: after}
	decoder := newEventDecoder(st.path, int(min(upTo-after, int64(limit))))
	for full := false; !full && p.cursor < upTo; {
		end := p.cursor + min(upTo-p.cursor, int64(limit))
		if selects != nil {
			end = p.cursor + min(upTo-p.cursor, scanStep)
		}
		r := st.id.events(p.cursor, end)
		r.Limit = int(end - p.cursor)
		var failed error
		err := s.store.Scan(ctx, r, func(key, stored []byte) bool {
			event, err := decoder.decode(lastNumber(key), stored)
			selected := err == nil
			if selected && selects != nil {
				selected, err = selects(event)
			}
			size := len(stored) + len(st.path) + 24
			if failed, full = err, selected && len(p.events) > 0 && p.bytes+size > maxBytes; failed != nil || full {
				return false
			}
			if p.cursor = event.GetOffset(); selected {
				p.events, p.bytes = append(p.events, event), p.bytes+size
			}
			full = len(p.events) == limit
			return !full
		})
		if err = cmp.Or(err, failed, ctx.Err()); err != nil {
			return p, err
		}
		if !full {
			p.cursor = end
		}
	}
	return p, st.tenure.Check()
}

// Read implements [streamsv1.StreamsServiceServer].
func (s *Service) Read(ctx context.Context, request *streamsv1.ReadRequest) (*streamsv1.ReadResponse, error) {
	st, err := s.openReadable(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	head := st.headOffset()
	upTo := head
	if request.BeforeOffset != nil {
		upTo = min(head, request.GetBeforeOffset()-1)
	}
	p, err := s.read(ctx, st, request.GetAfterOffset(), upTo, paging.Limit(request.GetLimit()), maxPageBytes, byType(request.GetEventTypes()))
	return &streamsv1.ReadResponse{Events: p.events, HeadOffset: head}, err
}

// List implements [streamsv1.StreamsServiceServer].
func (s *Service) List(ctx context.Context, request *streamsv1.ListRequest) (*streamsv1.ListResponse, error) {
	envelope := auth.From(ctx)
	grant, namespace := envelope.GetGrant(), envelope.GetOrigin().GetProject()
	prefix := streampath.Join("/", request.GetPrefix())
	if territory := auth.Territory(grant); strings.HasPrefix(territory, prefix) {
		prefix = territory
	} else if !strings.HasPrefix(prefix, territory) {
		return &streamsv1.ListResponse{}, nil
	}
	infos, err := s.list(ctx, namespace, prefix, request.GetAfter(), paging.Limit(request.GetLimit()), func(path string) bool {
		return auth.ReachesPath(grant, path)
	})
	for i := 0; err == nil && i < len(infos); i++ {
		infos[i].HeadOffset, err = s.storedHead(ctx, idOf(namespace, infos[i].GetPath()))
	}
	return &streamsv1.ListResponse{Streams: infos}, err
}

// list returns the wanted streams whose paths start with prefix and come after another, without their heads.
func (s *Service) list(ctx context.Context, namespace, prefix, after string, limit int, wanted func(path string) bool) ([]*streamsv1.StreamInfo, error) {
	var infos []*streamsv1.StreamInfo
	for seen := limit; seen == limit && len(infos) < limit; {
		r := startingAfter(store.Prefix(indexKey(namespace, prefix)), indexKey(namespace, after))
		r.Limit, seen = limit, 0
		err := s.store.Scan(ctx, r, func(key, created []byte) bool {
			if after, seen = nameIn(namespace, key), seen+1; wanted(after) {
				infos = append(infos, &streamsv1.StreamInfo{Path: after, CreatedAt: timestamppb.New(time.UnixMilli(lastNumber(created)))})
			}
			return len(infos) < limit
		})
		if err != nil {
			return nil, err
		}
	}
	return infos, nil
}
