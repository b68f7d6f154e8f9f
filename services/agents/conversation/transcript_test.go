package conversation

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/services/agents/journal"
)

// A step is an event's type and payload.
type step [2]string

var (
	started = step{journal.RequestStarted, `{}`}
	over    = step{journal.TurnEnded, `{}`}
	held    = step{journal.ScriptSettled, `{"state":"waiting","executionId":"run_1","awaits":["apr_1"],"output":"SECRET"}`}
	calls   = step{journal.RequestCompleted, `{"calls":[{"id":"1","code":"SECRET"}]}`}
)

func user(id string) step {
	return step{journal.MessageReceived, `{"kind":"user","chatId":"` + id + `","text":"` + id + `"}`}
}

func said(text string) step { return step{journal.RequestCompleted, `{"text":"` + text + `"}`} }

// A fixture is a transcript and the offset of its last event.
type fixture struct {
	*transcript
	offset int64
}

func (f *fixture) take(t *testing.T, steps ...step) *fixture {
	t.Helper()
	for _, s := range steps {
		f.offset++
		require.NoError(t, f.add(&streamsv1.Event{Offset: f.offset, Type: s[0], Payload: s[1]}))
	}
	return f
}

func after(t *testing.T, steps ...step) *fixture {
	t.Helper()
	return (&fixture{transcript: newTranscript()}).take(t, steps...)
}

// shown returns each message of a page as its parts, and a reply with its ending.
func (f *fixture) shown(t *testing.T, before string) (lines []string) {
	t.Helper()
	page, err := f.page(before)
	require.NoError(t, err)
	for _, m := range page {
		var words []string
		for _, p := range m.GetParts() {
			words = append(words, p.GetText()+p.GetApproval())
		}
		lines = append(lines, strings.TrimSuffix(strings.Join(words, "|")+" "+m.GetEnding(), " "))
	}
	return lines
}

func TestATranscriptHasOnlyWhatAUserMaySee(t *testing.T) {
	for name, c := range map[string]struct {
		steps []step
		want  []string
	}{
		"a reply that is under way": {[]step{user("a"), started}, []string{"a"}},
		"a burst has one reply":     {[]step{user("a"), user("b"), started, said("x"), over}, []string{"a", "b", "x answered"}},
		"a message in mid reply": {
			[]step{user("a"), started, user("b"), said("x"), over, started, said("y"), over},
			[]string{"a", "x answered", "b", "y answered"},
		},
		"the answer is not repeated": {
			[]step{user("a"), started, said("x"), {journal.MessageSent, `{"kind":"answer","text":"x"}`}, over},
			[]string{"a", "x answered"},
		},
		"a continued reply is one text": {
			[]step{user("a"), started, {journal.RequestCompleted, `{"text":"x","finishReason":"length"}`}, started, said("y"), over},
			[]string{"a", "xy answered"},
		},
		"the backend's message is hidden": {
			[]step{{journal.MessageReceived, `{"kind":"timer","text":"SECRET"}`}, started, said("x"), over},
			[]string{"x answered"},
		},
		"an answer to a schema is hidden": {
			[]step{{journal.MessageReceived, `{"kind":"user","text":"SECRET","schema":{}}`}, user("a"), {journal.RequestStarted, `{"deferred":1}`}, said("SECRET"), over, started, said("x"), over},
			[]string{"a", "x answered"},
		},
		"a filtered reply is hidden": {
			[]step{
				user("a"), started, {journal.RequestCompleted, `{"text":"SECRET","finishReason":"content_filter"}`},
				{journal.MessageSent, `{"kind":"notice","text":"Blocked."}`}, {journal.TurnEnded, `{"error":{"message":"SECRET"}}`},
			},
			[]string{"a", "Blocked. failed"},
		},
		"advice to the operator is hidden": {
			[]step{user("a"), started, {journal.MessageSent, `{"kind":"notice","text":"Pass --ai-model."}`}, over},
			[]string{"a", journal.FailedNotice + " failed"},
		},
		"a held call": {[]step{user("a"), started, calls, held, started, said("x"), over}, []string{"a", "waiting|x answered"}},
		"a held call that has ended": {
			[]step{user("a"), started, calls, held, started, said("x"), over, {journal.MessageReceived, `{"kind":"run","from":"run_1","text":"SECRET"}`}, started, said("y"), over},
			[]string{"a", "ended|x answered", "y answered"},
		},
		"a stop withdraws a held call": {
			[]step{user("a"), started, calls, held, started, {journal.RequestCancelled, `{"text":"x"}`}, {journal.TurnEnded, `{"stopped":true,"throughOffset":6}`}},
			[]string{"a", "ended|x stopped"},
		},
		"a pause, and the answer after it": {
			[]step{user("a"), {journal.Paused, `{}`}, {journal.MessageSent, `{"kind":"notice","text":"Paused."}`}, started, said("x"), over},
			[]string{"a", "Paused. paused", "x answered"},
		},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, after(t, c.steps...).shown(t, "")) })
	}
}

func TestAStopEndsAReplyThatHadNotBegun(t *testing.T) {
	f := after(t, user("a"), step{journal.TurnEnded, `{"stopped":true,"throughOffset":1}`})
	assert.Equal(t, stopped, f.byID["a"].reply.ending)
	assert.Nil(t, f.underWay())
}

func TestALongConversationIsPaged(t *testing.T) {
	f := after(t, user("first"), started, said("x"), over)
	for i := range maxPageMessages / 2 {
		f.take(t, user(strings.Repeat("a", i+1)), started, said("y"), over)
	}
	latest := f.shown(t, "")
	assert.Equal(t, []any{maxPageMessages, "a"}, []any{len(latest), latest[0]})
	assert.Equal(t, []string{"first", "x answered"}, f.shown(t, "a"))
	_, err := f.page("unknown")
	assert.ErrorContains(t, err, `no message with the id "unknown"`)
}

func TestAReaderGetsEachWordOnceThoughARequestIsMadeAgain(t *testing.T) {
	f, reader := after(t, user("a"), started), follower{}
	news := func(draft string) (kinds []string) {
		for _, change := range reader.catchUp(f.byID["a"].reply, func(int64) string { return draft }) {
			kinds = append(kinds, strings.TrimPrefix(change.GetKind().String(), "KIND_")+change.GetText())
		}
		return kinds
	}
	assert.Empty(t, news(" "))
	assert.Equal(t, []string{"BEGIN", "TEXT one"}, news(" one"))
	f.take(t, started)
	assert.Empty(t, news(" o"), "the model may be repeating itself")
	assert.Equal(t, []string{"TEXT two"}, news(" one two"))
	f.take(t, started)
	assert.Equal(t, []string{"WITHDRAW", "BEGIN", "TEXT un"}, news(" un"))
	f.take(t, said(" un deux"), over)
	assert.Equal(t, []string{"TEXT deux", "END"}, news(""))
	assert.Empty(t, news(""))
}

func TestAReplyThatEndsDuringAReloadIsStillSent(t *testing.T) {
	f := after(t, user("a"), started)
	c := &conversation{transcript: f.transcript, unfinished: map[string]*message{}}
	c.setUnfinished("reloading", c.underWay())
	f.take(t, said("x"), over)
	assert.Equal(t, f.byID["a"].reply, c.toFollow("reloading", ""))
	assert.Nil(t, c.toFollow("another", ""))
	assert.Len(t, c.unfinished, 1)
}

func TestARepeatHasTheSameTextAndFiles(t *testing.T) {
	m := after(t, step{journal.MessageReceived, `{"chatId":"a","text":"x","attachments":[{"id":"f"}]}`}).byID["a"]
	assert.False(t, m.repeats(&agentsv1.MessageReceived{Text: "x"}))
	assert.True(t, m.repeats(&agentsv1.MessageReceived{Text: "x", Attachments: []*agentsv1.AttachmentRef{{Id: "f"}}}))
	assert.False(t, m.repeats(&agentsv1.MessageReceived{Text: "x", Attachments: []*agentsv1.AttachmentRef{{Id: "g"}}}))
	assert.False(t, m.repeats(&agentsv1.MessageReceived{Text: "y", Attachments: []*agentsv1.AttachmentRef{{Id: "f"}}}))
}
