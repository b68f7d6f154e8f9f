package e2e

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A span is when an operation began and ended, on one clock.
type span struct{ began, ended int64 }

// An appendRecord is a batch that a writer sent. Each event is known by its payload, which no other has.
type appendRecord struct {
	span
	payloads []string
	offset   int64 // of its first event, if it was acknowledged
	refused  bool  // it is known to have had no effect; with neither, its outcome is unknown
}

// A readRecord is a page that a reader got.
type readRecord struct {
	span
	after, head int64
	payloads    []string
}

// A streamHistory is what writers and readers were told about one stream.
type streamHistory struct {
	appends []appendRecord
	reads   []readRecord
}

// journalModel is a stream's head. An operation must find it at its input, and leaves it at its output.
var journalModel = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(head, finds, leaves any) (bool, any) { return head == finds, leaves },
}

// check returns an error, which names the guarantee, unless the history agrees with the payloads that
// the stream has in the end.
func (h streamHistory) check(final []string) error {
	offsets := map[string]int64{}
	for i, payload := range final {
		if offsets[payload] != 0 {
			return fmt.Errorf("unique: %s is at offsets %d and %d", payload, offsets[payload], i+1)
		}
		offsets[payload] = int64(i + 1)
	}
	has := func(after int64, payloads []string) bool {
		end := after + int64(len(payloads))
		return end <= int64(len(final)) && slices.Equal(final[after:end], payloads)
	}
	var operations []porcupine.Operation
	explained := 0
	for _, a := range h.appends {
		offset := offsets[a.payloads[0]]
		switch {
		case a.offset != 0 && a.offset != offset:
			return fmt.Errorf("durable: %s was acknowledged at offset %d, and is at %d", a.payloads[0], a.offset, offset)
		case !slices.ContainsFunc(a.payloads, func(p string) bool { return offsets[p] != 0 }):
			continue
		case a.refused:
			return fmt.Errorf("refused: %s is at offset %d", a.payloads[0], offset)
		case offset == 0 || !has(offset-1, a.payloads):
			return fmt.Errorf("atomic: the batch %v is not in one piece", a.payloads)
		case a.offset == 0:
			a.ended = math.MaxInt64 // It may have taken effect after its caller gave up.
		}
		explained += len(a.payloads)
		operations = append(operations, porcupine.Operation{Call: a.began, Return: a.ended, Input: offset - 1, Output: offset - 1 + int64(len(a.payloads))})
	}
	if explained != len(final) {
		return fmt.Errorf("genuine: the stream has %d events, and its writers account for %d", len(final), explained)
	}
	for _, r := range h.reads {
		if !has(r.after, r.payloads) {
			return fmt.Errorf("immutable: a read after offset %d gave %v, which is no longer there", r.after, r.payloads)
		}
		operations = append(operations, porcupine.Operation{Call: r.began, Return: r.ended, Input: r.head, Output: r.head})
	}
	return linearizable("ordered", journalModel, operations)
}

func linearizable(guarantee string, model porcupine.Model, operations []porcupine.Operation) error {
	if result := porcupine.CheckOperationsTimeout(model, operations, waitLimit); result != porcupine.Ok {
		return fmt.Errorf("%s: whether %d operations are linearizable: %s", guarantee, len(operations), result)
	}
	return nil
}

// A seenEvent is an event as a tail or a receiver got it.
type seenEvent struct {
	offset  int64
	payload string
}

// checkFollowed returns an error unless a follower got every event in order. One that may get repeats
// may go back, and never skips ahead.
func checkFollowed(final []string, seen []seenEvent, mayRepeat bool) error {
	var reached int64
	for _, s := range seen {
		switch {
		case s.offset > reached+1:
			return fmt.Errorf("resumable: offset %d came after %d", s.offset, reached)
		case s.offset <= reached && !mayRepeat:
			return fmt.Errorf("once: offset %d came again", s.offset)
		case s.offset > int64(len(final)) || final[s.offset-1] != s.payload:
			return fmt.Errorf("immutable: %s came as offset %d, and is not there", s.payload, s.offset)
		}
		reached = max(reached, s.offset)
	}
	if reached != int64(len(final)) {
		return fmt.Errorf("complete: it got %d events of %d", reached, len(final))
	}
	return nil
}

// A step is something that was done to one name of a context.
type step int

const (
	stepProvide step = iota
	stepRevoke
	stepReach // a call came to the target; it ends at that moment
	stepMiss  // a call was told that there is no such name
)

// A stepRecord is a step, and when it was taken.
type stepRecord struct {
	span
	step step
}

// entryModel is whether a name is provided.
var entryModel = porcupine.Model{
	Init: func() any { return false },
	Step: func(provided, input, _ any) (bool, any) {
		if input == stepProvide || input == stepRevoke {
			return true, input == stepProvide
		}
		return provided == (input == stepReach), provided
	},
}

func checkRevoked(names map[string][]stepRecord) (err error) {
	for name, steps := range names {
		var operations []porcupine.Operation
		for _, s := range steps {
			operations = append(operations, porcupine.Operation{Call: s.began, Return: s.ended, Input: s.step})
		}
		err = errors.Join(err, linearizable(fmt.Sprintf("revoked stays revoked: %s, with %v", name, steps), entryModel, operations))
	}
	return err
}

func TestTheCheckersCatchBrokenHistories(t *testing.T) {
	history := streamHistory{
		appends: []appendRecord{
			{span: span{0, 1}, payloads: []string{"a", "b"}},
			{span: span{2, 3}, payloads: []string{"c"}, offset: 3},
			{span: span{4, 5}, payloads: []string{"d"}},
			{span: span{4, 5}, payloads: []string{"e"}, refused: true},
		},
		reads: []readRecord{{span: span{6, 7}, head: 3, payloads: []string{"a"}}},
	}
	require.NoError(t, history.check([]string{"a", "b", "c"}))
	require.NoError(t, history.check([]string{"a", "b", "c", "d"}))
	for guarantee, final := range map[string][]string{
		"durable": {"a", "b", "d"},
		"unique":  {"a", "b", "c", "c"},
		"atomic":  {"a", "d", "c"},
		"refused": {"a", "b", "c", "e"},
		"genuine": {"a", "b", "c", "x"},
	} {
		assert.ErrorContains(t, history.check(final), guarantee)
	}
	history.reads[0].head = 2
	assert.ErrorContains(t, history.check([]string{"a", "b", "c"}), "ordered")
	history.reads[0].payloads = []string{"x"}
	assert.ErrorContains(t, history.check([]string{"a", "b", "c"}), "immutable")

	final, a, b := []string{"a", "b"}, seenEvent{1, "a"}, seenEvent{2, "b"}
	require.NoError(t, checkFollowed(final, []seenEvent{a, a, b}, true))
	assert.ErrorContains(t, checkFollowed(final, []seenEvent{a, a, b}, false), "once")
	assert.ErrorContains(t, checkFollowed(final, []seenEvent{b, a}, true), "resumable")
	assert.ErrorContains(t, checkFollowed(final, []seenEvent{a}, true), "complete")

	then := func(last stepRecord) error {
		return checkRevoked(map[string][]stepRecord{"x": {{span{0, 1}, stepProvide}, {span{4, 6}, stepRevoke}, last}})
	}
	require.NoError(t, then(stepRecord{span{5, 8}, stepReach}))
	assert.Error(t, then(stepRecord{span{7, 8}, stepReach}))
	assert.Error(t, then(stepRecord{span{2, 3}, stepMiss}))
}
