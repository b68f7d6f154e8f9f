package streams

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
)

// Pull implements [streamsv1.StreamsServiceServer].
func (s *Service) Pull(ctx context.Context, request *streamsv1.PullRequest) (*streamsv1.PullResponse, error) {
	st, err := s.openReadable(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	w, _ := st.watch()
	defer w.close()
	patience, cancel := context.WithTimeout(ctx, time.Duration(request.GetWaitMs())*time.Millisecond)
	defer cancel()
	for {
		st.mu.Lock()
		sub := st.subs[request.GetKey()]
		var record *streamsv1.SubscriptionRecord
		if sub != nil {
			record = sub.record
		}
		st.mu.Unlock()
		if err := checkPullable(ctx, st, request.GetKey(), record); err != nil {
			return nil, err
		}
		b, err := s.nextBatch(ctx, st, sub, paging.Limit(cmp.Or(request.GetLimit(), record.GetSubscription().GetBatchSize())))
		if err != nil {
			return nil, err
		}
		reply := &streamsv1.PullResponse{Events: b.events, Receipt: b.record.GetEpoch() + "." + strconv.FormatInt(b.cursor, 10)}
		if len(b.events) > 0 {
			return reply, nil
		}
		if _, _, err := w.next(patience); patience.Err() != nil {
			return reply, context.Cause(ctx)
		} else if err != nil {
			return nil, err
		}
	}
}

func checkPullable(ctx context.Context, st *stream, key string, record *streamsv1.SubscriptionRecord) error {
	if record == nil {
		return noSubscription(st, key)
	}
	if !record.GetSubscription().GetReceiver().GetPull() {
		return errs.BadRequest.Errorf("the subscription %q is delivered to its receiver; only one with { pull: true } is pulled", key)
	}
	return checkOverrules(ctx, record.GetInstaller(), "subscription", key)
}

// Ack implements [streamsv1.StreamsServiceServer].
func (s *Service) Ack(ctx context.Context, request *streamsv1.AckRequest) (*streamsv1.AckResponse, error) {
	return &streamsv1.AckResponse{}, s.control(ctx, request, func(st *stream, current *streamsv1.SubscriptionRecord) (*change, error) {
		if err := checkPullable(ctx, st, request.GetKey(), current); err != nil {
			return nil, err
		}
		epoch, offset, _ := strings.Cut(request.GetReceipt(), ".")
		cursor, err := strconv.ParseInt(offset, 10, 64)
		if err != nil || cursor > max(st.headOffset(), current.GetSubscription().GetCursor()) {
			return nil, errs.BadRequest.Errorf("%.60q is not a receipt; pass the one that Pull returned", request.GetReceipt())
		}
		if epoch != current.GetEpoch() {
			return nil, errs.Conflict.Errorf("the subscription %q was changed or moved after that batch was pulled; pull again", request.GetKey())
		}
		return advance(current, cursor), nil
	})
}
