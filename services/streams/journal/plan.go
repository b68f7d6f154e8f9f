package journal

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/streams/storage"
)

// A plan turns a group of commits into one batch: it gives events their offsets, and finds repeats.
type plan struct {
	mode   mode
	now    *timestamppb.Timestamp
	batch  *storage.Batch
	fenced map[store.Fence]bool
	keyed  map[storage.EventKey]*streamsv1.Event // the events of the store and of the group that have a key
	erased map[storage.EventKey]storage.Erased
}

// A draft is a stream as it will be if the batch that is being planned commits.
type draft struct {
	head    int64
	state   *streamsv1.StreamState
	pending bool // the due index lists the stream
	hasWork bool // the batch gives its deliveries work
}

// PlatformSource is the source of the events and signals that no caller caused. It must not be changed.
var PlatformSource = &streamsv1.Source{Kind: processor.PlatformKind}

// A mode is what a plan assumes.
type mode int

const (
	// assumeNewKeys does not look up idempotency keys, since nearly all are new. The store refuses the batch if one is not.
	assumeNewKeys mode = iota
	lookUpKeys
	// diskFull looks up keys too, and refuses the commits that need room.
	diskFull
)

// planGroup returns a group's batch. It sets the error of each commit that it leaves out for a fault of its own.
func planGroup(ctx context.Context, from storage.Reader, group []*Commit, mode mode) (*store.Batch, error) {
	p := plan{
		mode: mode, now: timestamppb.New(time.Now().Truncate(time.Millisecond)),
		batch:  &storage.Batch{Batch: store.Batch{Writes: make([]store.Write, 0, 2*len(group)), Essential: mode == diskFull}},
		fenced: map[store.Fence]bool{}, keyed: make(map[storage.EventKey]*streamsv1.Event, len(group)),
	}
	var keys, hashed []storage.EventKey
	for _, c := range group {
		c.Stream.draft = draft{head: c.Stream.Head(), state: c.Stream.State(), pending: c.Stream.pending.Load()}
		for _, input := range c.Events {
			key := storage.EventKey{Stream: &c.Stream.Ref, Key: input.GetIdempotencyKey()}
			if key.Key != "" && mode != assumeNewKeys {
				keys = append(keys, key)
			}
			if key.Key != "" && c.Stream.draft.state.GetHashedKeys() {
				hashed = append(hashed, key)
			}
		}
	}
	if err := from.FindKeyed(ctx, keys, p.keyed); err != nil {
		return nil, err
	}
	var err error
	if p.erased, err = from.FindErased(ctx, hashed); err != nil {
		return nil, err
	}
	for _, c := range group {
		c.err = p.add(c)
		if c.err != nil && mode == assumeNewKeys {
			return planGroup(ctx, from, group, lookUpKeys) // The commit may be a repeat, which is no error.
		}
	}
	return &p.batch.Batch, nil
}

// add puts a commit in the batch. If it fails, it leaves the plan as it was.
func (p *plan) add(c *Commit) error {
	st := c.Stream
	if c.Check != nil {
		if err := c.Check(); err != nil {
			return err
		}
	}
	if err := p.place(c); err != nil {
		return p.unplace(c, err)
	}
	c.void = len(c.Events) > 0 && len(c.fresh) == 0 || c.clearsPending && (st.draft.hasWork || !st.Deliveries.Idle())
	if c.void {
		return nil
	}
	if err := p.checkRoom(c); err != nil && c.needsRoom() {
		return p.unplace(c, err)
	}
	first := len(p.batch.Writes)
	for _, event := range c.fresh {
		p.batch.PutEvent(&st.Ref, event)
		event.IdempotencyKey = storage.VisibleKey(event.GetIdempotencyKey())
	}
	st.draft.head += int64(len(c.fresh))
	p.batch.Writes = append(p.batch.Writes, c.Writes...)
	p.planState(c)
	c.bytes = sizeOfWrites(p.batch.Writes[first:])
	p.planPending(c)
	p.fence(st.Tenure.Fence)
	for _, fence := range c.Fences {
		p.fence(fence)
	}
	return nil
}

func (p *plan) checkRoom(c *Commit) error {
	if p.mode == diskFull {
		return errDiskFull
	}
	return c.Stream.account.Check(c.byMember())
}

func (p *plan) fence(f store.Fence) {
	if !p.fenced[f] {
		p.fenced[f] = true
		p.batch.Fences = append(p.batch.Fences, f)
	}
}

// place makes a commit's events, and finds those that it repeats.
func (p *plan) place(c *Commit) error {
	c.placed, c.fresh = make([]*streamsv1.Event, len(c.Events)), nil
	for i, input := range c.Events {
		key := storage.EventKey{Stream: &c.Stream.Ref, Key: input.GetIdempotencyKey()}
		event := p.keyed[key]
		if erased := p.erased[key]; erased != nil {
			var same bool
			if event, same = erased.Event(key.Stream, input); !same {
				return errKeyUsed(input, event)
			}
		}
		if event == nil {
			event = &streamsv1.Event{
				Offset: c.Stream.draft.head + int64(len(c.fresh)) + 1, CreatedAt: p.now, Path: c.Stream.Path, Source: PlatformSource,
				Type: input.GetType(), Payload: input.GetPayload(), Metadata: input.GetMetadata(), IdempotencyKey: key.Key,
			}
			if len(c.Sources) > 0 {
				event.Source = c.Sources[i%len(c.Sources)]
			}
			c.fresh = append(c.fresh, event)
			if key.Key != "" {
				p.keyed[key] = event
			}
		}
		if err := conflict(input, event); err != nil {
			return err
		}
		c.placed[i] = event
	}
	return nil
}

// unplace undoes place, and returns cause.
func (p *plan) unplace(c *Commit, cause error) error {
	for _, event := range c.fresh {
		delete(p.keyed, storage.EventKey{Stream: &c.Stream.Ref, Key: event.GetIdempotencyKey()})
	}
	c.placed, c.fresh = nil, nil
	return cause
}

func conflict(input *streamsv1.EventInput, event *streamsv1.Event) error {
	if input.GetType() != event.GetType() || input.GetPayload() != event.GetPayload() || input.GetMetadata() != event.GetMetadata() {
		return errKeyUsed(input, event)
	}
	if input.Offset != nil && input.GetOffset() != event.GetOffset() {
		return errs.Conflict.Errorf("the event asked for offset %d of %s, but its offset would be %d; read the stream and try again",
			input.GetOffset(), event.GetPath(), event.GetOffset()).With("offset", event.GetOffset())
	}
	return nil
}

func errKeyUsed(input *streamsv1.EventInput, event *streamsv1.Event) error {
	return errs.Conflict.Errorf("the idempotency key %q was used for another event, at offset %d of %s; use a new key for a new event",
		input.GetIdempotencyKey(), event.GetOffset(), event.GetPath()).With("offset", event.GetOffset())
}
