package streams

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/wire/errs"
)

// A plan turns a group of commits into one batch: it gives events their offsets, and finds repeats.
type plan struct {
	mode   mode
	now    *timestamppb.Timestamp
	batch  *store.Batch
	fenced map[store.Fence]bool
	keyed  map[eventKey]*streamsv1.Event // the events of the store and of the group that have a key
}

type eventKey struct {
	stream *stream
	key    string
}

// A draft is a stream as it will be if the batch that is being planned commits.
type draft struct {
	planned bool // in this attempt
	head    int64
	owed    bool
	pushes  bool
}

var platformSource = &streamsv1.Source{Kind: "platform"}

// A mode is what a plan assumes.
type mode int

const (
	// hasty does not look for idempotency keys, nearly all of which are new. The store refuses the batch if one is not.
	hasty mode = iota
	careful
	// frugal is careful on a full disk, and takes only essential commits.
	frugal
)

// build plans a group.
func (p *plan) build(ctx context.Context, from store.Store, group []*commit, mode mode) (*store.Batch, error) {
	p.mode = mode
	p.now = timestamppb.New(time.Now().Truncate(time.Millisecond))
	p.batch = &store.Batch{Writes: make([]store.Write, 0, 2*len(group)), Essential: mode == frugal}
	p.fenced, p.keyed = map[store.Fence]bool{}, make(map[eventKey]*streamsv1.Event, len(group))
	defer func() { p.batch, p.keyed = nil, nil }()
	var keys []eventKey
	for _, c := range group {
		c.stream.draft.planned = false
		for _, input := range c.inputs {
			if key := input.GetIdempotencyKey(); key != "" && mode != hasty {
				keys = append(keys, eventKey{c.stream, key})
			}
		}
	}
	if err := findKeyed(ctx, from, keys, p.keyed); err != nil {
		return nil, err
	}
	for _, c := range group {
		if p.add(c); c.err != nil && mode == hasty {
			return p.build(ctx, from, group, careful) // It may be a repeat, and no conflict.
		}
	}
	return p.batch, nil
}

// findKeyed adds to found the stored events that have the given keys.
func findKeyed(ctx context.Context, from store.Store, keys []eventKey, found map[eventKey]*streamsv1.Event) error {
	if len(keys) == 0 {
		return nil
	}
	lookups := make([][]byte, len(keys))
	for i, k := range keys {
		lookups[i] = k.stream.id.idempotency(k.key)
	}
	offsets, err := from.Get(ctx, lookups)
	if err != nil {
		return err
	}
	var hits []eventKey
	lookups = lookups[:0]
	for i, offset := range offsets {
		if offset != nil {
			hits, lookups = append(hits, keys[i]), append(lookups, keys[i].stream.id.event(lastNumber(offset)))
		}
	}
	if hits == nil {
		return nil
	}
	stored, err := from.Get(ctx, lookups)
	for i := 0; err == nil && i < len(hits); i++ {
		found[hits[i]], err = newEventDecoder(hits[i].stream.path, 1).decode(lastNumber(lookups[i]), stored[i])
	}
	return err
}

func (p *plan) add(c *commit) {
	st, d := c.stream, &c.stream.draft
	if !d.planned {
		st.mu.Lock()
		*d = draft{planned: true, head: st.head, owed: st.owed, pushes: st.pushers > 0}
		st.mu.Unlock()
	}
	if c.check != nil {
		if c.err = c.check(); c.err != nil {
			return
		}
	}
	c.err = p.place(c)
	c.void = len(c.inputs) > 0 && len(c.fresh) == 0 || c.intent == rests && !st.mayRest()
	if c.err != nil || c.void {
		return
	}
	if c.err = p.checkRoom(c); c.err != nil {
		p.unplace(c)
		return
	}
	first := len(p.batch.Writes)
	if d.head == 0 && len(c.fresh) > 0 {
		p.batch.Put(indexKey(st.namespace, st.path), appendNumber(nil, p.now.AsTime().UnixMilli()))
	}
	for _, event := range c.fresh {
		p.batch.Insert(st.id.event(event.GetOffset()), encodeEvent(event), store.Known)
		if key := event.GetIdempotencyKey(); key != "" {
			p.batch.Insert(st.id.idempotency(key), appendNumber(nil, event.GetOffset()), store.Required)
		}
		d.head = event.GetOffset()
	}
	p.batch.Writes = append(p.batch.Writes, c.writes...)
	c.bytes = sizeOfWrites(p.batch.Writes[first:])
	switch {
	case c.intent == rests, c.intent == erases:
		p.batch.Delete(dueKey(st.deliveryDue()))
		d.owed = false
	case !d.owed && (c.intent == owes || d.pushes && len(c.fresh) > 0):
		p.batch.Put(dueKey(st.deliveryDue()), nil)
		d.owed = true
	}
	p.fence(st.tenure.Fence)
	for _, fence := range c.fences {
		p.fence(fence)
	}
}

func (p *plan) checkRoom(c *commit) error {
	err := errDiskFull
	if p.mode != frugal {
		err = c.stream.meter.check()
	}
	if err == nil || c.essential() {
		return nil
	}
	return err
}

func (p *plan) fence(f store.Fence) {
	if !p.fenced[f] {
		p.fenced[f] = true
		p.batch.Fences = append(p.batch.Fences, f)
	}
}

// place makes a commit's events. If one of them conflicts, it leaves the plan as it was.
func (p *plan) place(c *commit) (err error) {
	c.events, c.fresh = make([]*streamsv1.Event, len(c.inputs)), nil
	for i, input := range c.inputs {
		key := eventKey{c.stream, input.GetIdempotencyKey()}
		event := p.keyed[key]
		if event == nil {
			event = &streamsv1.Event{
				Offset: c.stream.draft.head + int64(len(c.fresh)) + 1, CreatedAt: p.now, Path: c.stream.path, Source: platformSource,
				Type: input.GetType(), Payload: input.GetPayload(), Metadata: input.GetMetadata(), IdempotencyKey: key.key,
			}
			if len(c.sources) > 0 {
				event.Source = c.sources[i%len(c.sources)]
			}
			if c.fresh = append(c.fresh, event); key.key != "" {
				p.keyed[key] = event
			}
		}
		if c.events[i], err = event, conflict(input, event); err != nil {
			p.unplace(c)
			return err
		}
	}
	return nil
}

func (p *plan) unplace(c *commit) {
	for _, event := range c.fresh {
		delete(p.keyed, eventKey{c.stream, event.GetIdempotencyKey()})
	}
	c.events, c.fresh = nil, nil
}

func conflict(input *streamsv1.EventInput, event *streamsv1.Event) error {
	if input.GetType() != event.GetType() || input.GetPayload() != event.GetPayload() || input.GetMetadata() != event.GetMetadata() {
		return errs.Conflict.Errorf("the idempotency key %q was used for another event, at offset %d of %s; use a new key for a new event",
			input.GetIdempotencyKey(), event.GetOffset(), event.GetPath()).With("offset", event.GetOffset())
	}
	if input.Offset != nil && input.GetOffset() != event.GetOffset() {
		return errs.Conflict.Errorf("the event asked for offset %d of %s, but its offset would be %d; read the stream and try again",
			input.GetOffset(), event.GetPath(), event.GetOffset()).With("offset", event.GetOffset())
	}
	return nil
}
