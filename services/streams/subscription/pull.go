package subscription

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
	"github.com/itx/itx/services/streams/access"
	"github.com/itx/itx/services/streams/storage"
)

// Pull returns the next batch of a pull subscription, and waits for one as long as the request allows.
func (a *API) Pull(ctx context.Context, request *streamsv1.PullRequest) (*streamsv1.PullResponse, error) {
	s, err := a.open(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	ctx, stop := s.loader.receivers.Guards.Watch(ctx)
	defer stop()
	w, _ := s.stream.Watch()
	defer w.Close()
	waitCtx, cancel := context.WithTimeout(ctx, time.Duration(request.GetWaitMs())*time.Millisecond)
	defer cancel()
	for {
		s.mu.Lock()
		sub := s.slots[request.GetKey()]
		var record *streamsv1.SubscriptionRecord
		if sub != nil {
			record = sub.record
		}
		s.mu.Unlock()
		if record == nil {
			return nil, s.errNoSubscription(request.GetKey())
		}
		if err := cmp.Or(checkPulled(record), checkChange(ctx, record)); err != nil {
			return nil, err
		}
		if access.MayEnd(record.GetInstaller().GetGrant()) {
			if ended, err := s.endIfRevoked(ctx, record); ended || err != nil {
				return nil, cmp.Or(err, s.errNoSubscription(request.GetKey()))
			}
		}
		limit := paging.Limit(cmp.Or(request.GetLimit(), record.GetSubscription().GetBatchSize()))
		b, err := s.nextBatch(ctx, sub, storage.Query{UpTo: s.stream.Head(), Limit: limit})
		if err != nil {
			return nil, err
		}
		if b.unjudged != nil {
			if errs.Is(b.unjudged.cause, errs.LimitExceeded) {
				return nil, errs.From(b.unjudged.cause).Prefixf("at offset %d", b.unjudged.event.GetOffset())
			}
			if err := s.skipUnjudged(sub, b); err != nil {
				return nil, err
			}
			continue
		}
		reply := &streamsv1.PullResponse{Events: b.Events, Receipt: b.record.GetEpoch() + "." + strconv.FormatInt(b.Cursor, 10)}
		if len(b.Events) > 0 {
			return reply, nil
		}
		_, _, err = w.Next(waitCtx)
		if waitCtx.Err() != nil {
			return reply, context.Cause(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
}

func checkPulled(record *streamsv1.SubscriptionRecord) error {
	if config := record.GetSubscription(); !config.GetReceiver().GetPull() {
		return errs.BadRequest.Errorf("the subscription %q is delivered to its receiver; only one with { pull: true } is pulled", config.GetKey())
	}
	return nil
}

// Ack moves a pull subscription's cursor past the batch that came with a receipt.
func (a *API) Ack(ctx context.Context, request *streamsv1.AckRequest) (*streamsv1.AckResponse, error) {
	return &streamsv1.AckResponse{}, a.control(ctx, request, func(s *Set, current *streamsv1.SubscriptionRecord) (*change, error) {
		if err := checkPulled(current); err != nil {
			return nil, err
		}
		epoch, offset, _ := strings.Cut(request.GetReceipt(), ".")
		cursor, err := strconv.ParseInt(offset, 10, 64)
		if err != nil || cursor > max(s.stream.Head(), current.GetSubscription().GetCursor()) {
			return nil, errs.BadRequest.Errorf("%.60q is not a receipt; pass the one that Pull returned", request.GetReceipt())
		}
		if epoch != current.GetEpoch() {
			return nil, errs.Conflict.Errorf("the subscription %q was changed or moved after that batch was pulled; pull again", request.GetKey())
		}
		return (&change{record: current}).acknowledge(cursor), nil
	})
}
