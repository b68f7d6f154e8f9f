package runner

import (
	"context"
	crand "crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/itx/itx/internal/sandbox/engine"
	"github.com/itx/itx/internal/sandbox/frame"
)

// errDiverged ends a replay at the outcome of a call that the script has not made.
var errDiverged = errors.New("the script has not made a call that it made before")

// replayFactor is how many times its CPU time a run may take to replay its past, which may be slower than it was.
const replayFactor = 3

// A source names one of a run's sequences of random bytes. Each has its own, so that a release which draws more from
// one does not shift the others. The numbers are part of the stored format.
type source byte

const (
	mathSource source = iota
	cryptoSource
	liveSource
	sources
)

// A durable is what makes a run a function of its seed and its inputs, so that it can be run again.
type durable struct {
	seed          string
	random        [sources]*rand.ChaCha8
	origin, clock uint64 // in Unix microseconds
	inputs        uint64 // how many it has taken

	// The parent knows a call by its number, which a call that is made again keeps even if the order has changed.
	ids        map[uint64]uint64 // by number, the prelude's id of each call in flight
	lastNumber uint64

	replaying bool
	expected  map[frame.Digest][]uint64 // the numbers of the past calls that have not been made again
	computed  string                    // the past results of built-ins that have not been used again
}

// newDurable returns nil unless the run that a frame starts is durable.
func newDurable(start frame.Frame) *durable {
	if start.Kind != frame.Start || len(start.Fields) <= frame.SeedField {
		return nil
	}
	d := &durable{seed: start.Fields[frame.SeedField], origin: start.ID, clock: start.ID, ids: map[uint64]uint64{}}
	if past := start.Fields[frame.SeedField+1:]; len(past) == 2 {
		d.replaying, d.expected, d.computed = true, map[frame.Digest][]uint64{}, past[1]
		for digest := range slices.Chunk([]byte(past[0]), len(frame.Digest{})) {
			d.lastNumber++
			d.expected[frame.Digest(digest)] = append(d.expected[frame.Digest(digest)], d.lastNumber)
		}
	}
	return d
}

func (d *durable) generator(s source) *rand.ChaCha8 {
	if d.random[s] == nil {
		d.random[s] = rand.NewChaCha8(sha256.Sum256(append([]byte(d.seed), byte(s))))
	}
	return d.random[s]
}

// number gives a Call or an Abort its call's number, and reports whether the parent is to get it.
func (d *durable) number(f *frame.Frame) bool {
	if f.Kind == frame.Abort {
		for number, id := range d.ids {
			if id == f.ID {
				f.ID = number
				return true
			}
		}
		return false
	}
	if d.replaying {
		digest := frame.DigestOf(f.Fields)
		if numbers := d.expected[digest]; len(numbers) > 0 {
			d.ids[numbers[0]], d.expected[digest] = f.ID, numbers[1:]
			return false
		}
	}
	d.lastNumber++
	d.ids[d.lastNumber], f.ID = f.ID, d.lastNumber
	return true
}

// take sets the clock by an input, and gives an outcome the prelude's id of its call.
func (d *durable) take(f *frame.Frame) error {
	if f.Kind == frame.Start {
		return nil
	}
	d.inputs++
	d.clock = max(d.clock, f.Ref)
	if f.Kind == frame.Return || f.Kind == frame.Throw {
		id, made := d.ids[f.ID]
		if !made {
			return errDiverged
		}
		delete(d.ids, f.ID)
		f.ID = id
	}
	return nil
}

// endReplay returns the frame that says whether all of the past calls were made again.
func (d *durable) endReplay() frame.Frame {
	f := frame.Frame{Kind: frame.Replayed}
	for _, numbers := range d.expected {
		if len(numbers) > 0 && (f.ID == 0 || numbers[0] < f.ID) {
			f.ID = numbers[0]
		}
	}
	d.replaying, d.expected = false, nil
	return f
}

// durableLoop is the event loop of a durable run. It keeps no time: the parent sends a Tick when a timer is due.
func (r *run) durableLoop(m *machine) error {
	d, limit := r.durable, r.cpu.left
	if d.replaying {
		r.cpu.left *= replayFactor
	}
	delay, told := noTimer, uint64(0)
	for r.ctx.Err() == nil {
		f, arrived := r.next()
		var err error
		switch {
		case !arrived:
			r.wait(time.Time{})
			continue
		case f.Kind == frame.Resume:
			r.cpu.left = max(limit-r.cpu.spent, limit/10)
			r.cpu.spent = limit - r.cpu.left
			r.post(d.endReplay())
		default:
			if err = d.take(&f); err == nil {
				delay, err = r.turn(m, f)
			}
		}
		if errors.Is(err, errDiverged) || err == nil && delay == finished {
			if d.replaying {
				r.post(d.endReplay())
			}
			return nil
		}
		if err != nil {
			return err
		}
		if !d.replaying {
			idle := frame.Frame{Kind: frame.Idle, ID: d.inputs}
			if delay != noTimer {
				idle.Ref = d.clock + uint64(delay)*1000 //nolint:gosec // A delay is not negative.
			}
			if idle.Ref != 0 || told != 0 || !r.hasNext() { // Otherwise the parent would learn nothing from it.
				told = idle.Ref
				r.post(idle)
			}
		}
	}
	return context.Cause(r.ctx)
}

// recorded returns what a built-in computes whose result the seed does not fix, or a release may change. A durable run
// has the parent record it, and gets it from the record when it is replayed.
func (m *machine) recorded(compute func() string) (result string, _ error) {
	r := m.run
	if r == nil || r.durable == nil {
		return compute(), nil
	}
	if d := r.durable; d.computed != "" {
		result, d.computed = frame.CutItem(d.computed)
		return result, nil
	}
	result = compute()
	if len(result) > r.server.config.MaxFrame() {
		return "", fmt.Errorf("the result is over %s, the most that a durable script's trace takes at once", Bytes(r.server.config.Value))
	}
	r.send(frame.Frame{Kind: frame.Computed, Fields: []string{result}})
	return result, nil
}

// chanceNatives returns the clock and the random values, which for a durable run come from its inputs and its seed.
// js/host.js documents them.
func (m *machine) chanceNatives() map[string]engine.Native {
	origin := time.Now()
	current := func() *durable {
		if m.run == nil {
			return nil
		}
		return m.run.durable
	}
	fill := func(s source, bytes []byte) {
		if d := current(); d != nil {
			_, _ = d.generator(s).Read(bytes) // Neither of these fails.
		} else {
			_, _ = crand.Read(bytes)
		}
	}
	id := func(s source) engine.Native {
		return func(engine.Args) (any, error) {
			var id [16]byte
			fill(s, id[:])
			return hex.EncodeToString(id[:]), nil
		}
	}
	return map[string]engine.Native{
		"now": func(engine.Args) (any, error) {
			if d := current(); d != nil {
				return float64(d.clock-d.origin) / 1000, nil
			}
			return float64(time.Since(origin).Microseconds()) / 1000, nil
		},
		"date": func(engine.Args) (any, error) { return float64(current().clock / 1000), nil },
		"random": func(engine.Args) (any, error) {
			return float64(current().generator(mathSource).Uint64()>>11) / (1 << 53), nil
		},
		"randomId": id(cryptoSource),
		"liveId":   id(liveSource),
		"randomFill": func(args engine.Args) (any, error) {
			fill(cryptoSource, args.Bytes(0))
			return nil, nil
		},
	}
}
