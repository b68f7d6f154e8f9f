package subscription

import (
	"strings"
	"sync"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
)

// A subscription that has caught up is parked: it is indexed by the types that it selects, and its cursor is as far as
// the set has looked. So an append costs nothing for the subscriptions that select none of its events.

// parking has the parked subscriptions of a set. The set's mutex guards it.
type parking struct {
	// seen is the offset up to which the set has looked for subscriptions to wake.
	seen      int64
	byPattern map[string]map[*slot]struct{}
	// prefixLengths counts the patterns that end in "*" by the length of what comes before.
	prefixLengths map[int]int
}

func patternsOf(sub *slot) []string {
	if types := sub.record.GetSubscription().GetEventTypes(); len(types) > 0 {
		return types
	}
	return []string{"*"}
}

func (p *parking) park(sub *slot) {
	if p.byPattern == nil {
		p.byPattern, p.prefixLengths = map[string]map[*slot]struct{}{}, map[int]int{}
	}
	sub.parked = true
	for _, pattern := range patternsOf(sub) {
		if p.byPattern[pattern] == nil {
			p.byPattern[pattern] = map[*slot]struct{}{}
			p.countPrefix(pattern, +1)
		}
		p.byPattern[pattern][sub] = struct{}{}
	}
}

// unpark does nothing to a subscription that is not parked.
func (p *parking) unpark(sub *slot) {
	if !sub.parked {
		return
	}
	sub.cursor, sub.parked = max(sub.cursor, p.seen), false
	for _, pattern := range patternsOf(sub) {
		parked := p.byPattern[pattern]
		if delete(parked, sub); parked != nil && len(parked) == 0 {
			delete(p.byPattern, pattern)
			p.countPrefix(pattern, -1)
		}
	}
}

func (p *parking) countPrefix(pattern string, delta int) {
	if prefix, wild := strings.CutSuffix(pattern, "*"); wild {
		p.prefixLengths[len(prefix)] += delta
		if p.prefixLengths[len(prefix)] == 0 {
			delete(p.prefixLengths, len(prefix))
		}
	}
}

// see unparks the subscriptions that may select the next event, and appends them to woken.
func (p *parking) see(event *streamsv1.Event, woken []*slot) []*slot {
	wake := func(pattern string) {
		for sub := range p.byPattern[pattern] {
			if event.GetOffset() > sub.cursor && !isNoticeOf(event, sub.key) {
				p.unpark(sub)
				woken = append(woken, sub)
			}
		}
	}
	wake(event.GetType())
	for length := range p.prefixLengths {
		if length <= len(event.GetType()) {
			wake(event.GetType()[:length] + "*")
		}
	}
	p.seen = event.GetOffset()
	return woken
}

// arrivals has the events that are committed, and that the set has yet to look at.
type arrivals struct {
	mu      sync.Mutex
	events  []*streamsv1.Event
	looking bool // a goroutine is to take them
}

// Advance implements [journal.Deliveries]. It runs in a lane, so it leaves the subscriptions to another goroutine.
func (s *Set) Advance(events []*streamsv1.Event) {
	if s.stored.Load() == 0 {
		return
	}
	if events == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, sub := range s.slots {
			s.attend(sub)
		}
		return
	}
	s.arrivals.mu.Lock()
	defer s.arrivals.mu.Unlock()
	s.arrivals.events = append(s.arrivals.events, events...)
	if !s.arrivals.looking {
		s.arrivals.looking = true
		s.running.Add(1)
		s.loader.loops.Go(s.look)
	}
}

func (s *Set) look() {
	s.arrivals.mu.Lock()
	s.arrivals.looking = false
	s.arrivals.mu.Unlock()
	s.mu.Lock()
	s.catchUp()
	s.mu.Unlock()
	s.running.Add(-1)
	s.stream.ClearPendingSoon()
}

// catchUp wakes the subscriptions that the arrivals are for. The caller holds the mutex.
func (s *Set) catchUp() {
	s.arrivals.mu.Lock()
	events := s.arrivals.events
	s.arrivals.events = nil
	s.arrivals.mu.Unlock()
	var woken []*slot
	for _, event := range events {
		woken = s.parking.see(event, woken)
	}
	for _, sub := range woken {
		s.attend(sub)
	}
}

// cursorOf returns the offset up to which a subscription has nothing to deliver. The caller holds the mutex.
func (s *Set) cursorOf(sub *slot) int64 {
	if sub.parked {
		return max(sub.cursor, s.parking.seen)
	}
	return sub.cursor
}

// attend parks a subscription that has caught up, and starts the loop of one that has events to push. The caller holds the mutex.
func (s *Set) attend(sub *slot) {
	switch {
	case sub.record == nil || sub.parked || sub.interrupt != nil:
	case sub.cursor >= s.stream.Head():
		s.parking.park(sub)
	case pushes(sub.record) && s.stream.Tenure.Context().Err() == nil:
		s.startDelivery(sub)
	}
}
