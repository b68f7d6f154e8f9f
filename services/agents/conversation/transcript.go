package conversation

import (
	"cmp"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/agents/model"
)

// replyPrefix begins the id of each reply, and of no user's message.
const replyPrefix = "reply-"

// The endings of a reply.
const (
	answered = "answered"
	failed   = "failed"
	stopped  = "stopped"
	paused   = "paused"
)

// The states of a held call.
const (
	waiting = "waiting"
	ended   = "ended"
)

// A message is a user's, or a reply.
type message struct {
	id    string
	at    *timestamppb.Timestamp
	parts []*part
	// reply is set on a user's message: the one that deals with it.
	reply *message
	// ending is set on a reply once it is whole.
	ending string
}

type part struct {
	id, text, approval string
	file               *agentsv1.AttachmentRef
	// request is set while the model may add to the text: the offset of its latest attempt.
	request int64
}

// An input is a message that the model has not been given yet.
type input struct {
	offset    int64
	hasSchema bool
	// reply is nil unless the message came by a chat token.
	reply *message
}

// A transcript is what an end user may see of an agent's journal: what came by a chat token, what the agent said,
// and that a call was held. Nothing else is copied into it. It does no I/O.
//
// A user's message has a reply from the moment that it arrives, so that a reader can follow it at once. The
// reply joins the list when the model is given the message.
type transcript struct {
	list []*message
	byID map[string]*message
	// version is the offset of the last event that changed the list.
	version int64

	inbox []input
	// open is the reply that the model is working on.
	open *message
	// silent says that the turn answers to a schema, which is for a program.
	silent bool
	// notice is the platform's, until the end of its turn says whether it is for a user. pausing says that it is a pause's.
	notice  string
	pausing bool
	// held has the parts that are waiting, by the id of their run or approval.
	held map[string]*part
}

func newTranscript() *transcript {
	return &transcript{byID: map[string]*message{}, held: map[string]*part{}}
}

// reducers has what each type of event does to a transcript.
var reducers = map[string]func(*transcript, *streamsv1.Event) error{
	journal.MessageReceived:  decoding((*transcript).received),
	journal.RequestStarted:   decoding((*transcript).started),
	journal.RequestCompleted: decoding((*transcript).completed),
	journal.RequestCancelled: decoding((*transcript).cancelled),
	journal.ScriptSettled:    decoding((*transcript).settled),
	journal.RunWaiting:       decoding((*transcript).runWaiting),
	journal.MessageSent:      decoding((*transcript).sent),
	journal.Paused:           decoding(func(t *transcript, _ *streamsv1.Event, _ *agentsv1.Paused) { t.pausing = true }),
	journal.TurnEnded:        decoding((*transcript).turnEnded),
}

func decoding[T any, P interface {
	*T
	proto.Message
}](reduce func(*transcript, *streamsv1.Event, P)) func(*transcript, *streamsv1.Event) error {
	return func(t *transcript, e *streamsv1.Event) error {
		payload, err := processor.Decode[T, P](e)
		if err == nil {
			reduce(t, e, payload)
		}
		return err
	}
}

// add takes the next event of the journal.
func (t *transcript) add(e *streamsv1.Event) error {
	if reduce := reducers[e.GetType()]; reduce != nil && e.GetSource().GetCopiedFrom() == nil {
		return reduce(t, e)
	}
	return nil
}

func idAt(e *streamsv1.Event) string { return strconv.FormatInt(e.GetOffset(), 10) }

func (t *transcript) newReply(e *streamsv1.Event) *message {
	reply := &message{id: replyPrefix + idAt(e), at: e.GetCreatedAt()}
	t.byID[reply.id] = reply
	return reply
}

func (t *transcript) received(e *streamsv1.Event, m *agentsv1.MessageReceived) {
	next := input{offset: e.GetOffset(), hasSchema: m.GetSchema() != ""}
	switch {
	case m.GetChatId() != "":
		// Messages that wait together have one reply. One with a schema has a turn of its own, between them.
		for _, earlier := range t.inbox {
			if next.reply = cmp.Or(earlier.reply, next.reply); earlier.hasSchema {
				next.reply = nil
			}
		}
		if next.reply == nil {
			next.reply = t.newReply(e)
		}
		said := &message{id: m.GetChatId(), at: e.GetCreatedAt(), reply: next.reply}
		for _, file := range m.GetAttachments() {
			said.parts = append(said.parts, &part{file: file})
		}
		if m.GetText() != "" {
			said.parts = append(said.parts, &part{text: m.GetText()})
		}
		t.list, t.byID[said.id], t.version = append(t.list, said), said, e.GetOffset()
	case m.GetKind() == journal.FromRun || m.GetKind() == journal.FromApproval:
		t.release(e, m.GetFrom())
	}
	t.inbox = append(t.inbox, next)
}

// begin ends the open reply, and opens another.
func (t *transcript) begin(e *streamsv1.Event, reply *message, ending string) {
	t.end(e, ending)
	t.list, t.open, t.version = append(t.list, reply), reply, e.GetOffset()
}

// end ends the open reply, if there is one.
func (t *transcript) end(e *streamsv1.Event, ending string) {
	if t.open == nil {
		return
	}
	for _, p := range t.open.parts {
		p.request = 0
	}
	t.open.ending, t.open, t.version = ending, nil, e.GetOffset()
}

// beginAll opens the replies to some inputs in turn, so that the last stays open and those before it have an ending.
func (t *transcript) beginAll(e *streamsv1.Event, inputs []input, ending string) {
	for _, in := range inputs {
		if in.reply != nil && in.reply != t.open && in.reply.ending == "" {
			t.begin(e, in.reply, ending)
		}
	}
}

// show adds a part to the open reply, or else makes it a reply of its own.
func (t *transcript) show(e *streamsv1.Event, p *part) {
	p.id = idAt(e)
	if t.open == nil {
		t.begin(e, t.newReply(e), "")
		defer t.end(e, answered)
	}
	t.open.parts = append(t.open.parts, p)
}

// writing returns the part that the model is adding to, or nil.
func (t *transcript) writing() *part {
	if t.open != nil {
		if i := slices.IndexFunc(t.open.parts, func(p *part) bool { return p.request > 0 }); i >= 0 {
			return t.open.parts[i]
		}
	}
	return nil
}

func (t *transcript) started(e *streamsv1.Event, started *agentsv1.LlmRequestStarted) {
	taken := t.inbox[:max(len(t.inbox)-max(int(started.GetDeferred()), 0), 0)]
	t.inbox = t.inbox[len(taken):]
	t.beginAll(e, taken, answered)
	if len(taken) > 0 {
		t.silent = taken[len(taken)-1].hasSchema
	}
	if t.silent {
		t.end(e, answered)
		return
	}
	if t.open == nil {
		t.begin(e, t.newReply(e), "")
	}
	if t.writing() == nil { // A retry or a continuation goes on with the same part.
		t.show(e, &part{request: e.GetOffset()})
	}
	t.writing().request = e.GetOffset()
}

// wrote takes what a model request came to. With more, the next request continues the text.
func (t *transcript) wrote(e *streamsv1.Event, text string, more bool) {
	switch p := t.writing(); {
	case p != nil && more:
		p.text, p.request = p.text+text, e.GetOffset() // No draft has this offset.
	case p != nil:
		p.text, p.request = p.text+text, 0
	case !t.silent && text != "": // A pause ended the reply during the request.
		t.show(e, &part{text: text})
	}
}

func (t *transcript) completed(e *streamsv1.Event, reply *agentsv1.LlmRequestCompleted) {
	if model.IsDeclined(reply.GetFinishReason()) {
		t.wrote(e, "", false)
	} else {
		t.wrote(e, reply.GetText(), reply.GetFinishReason() == model.Length && len(reply.GetCalls()) == 0)
	}
}

func (t *transcript) cancelled(e *streamsv1.Event, cancelled *agentsv1.LlmRequestCancelled) {
	t.wrote(e, cancelled.GetText(), false)
}

func (t *transcript) settled(e *streamsv1.Event, result *agentsv1.ScriptSettled) {
	switch awaits := result.GetAwaits(); {
	case len(awaits) == 0:
	case result.GetState() == journal.Waiting:
		t.hold(e, result.GetExecutionId())
	default: // The model is not asked again until the approvals are settled.
		t.hold(e, awaits...)
		t.end(e, answered)
	}
}

func (t *transcript) runWaiting(e *streamsv1.Event, run *agentsv1.WaitingRun) {
	if id := run.GetExecutionId(); len(run.GetApprovals()) == 0 {
		t.release(e, id)
	} else if t.held[id] == nil {
		t.hold(e, id)
	}
}

// hold shows that a call waits, until each of some ids has been released.
func (t *transcript) hold(e *streamsv1.Event, ids ...string) {
	if t.silent {
		return
	}
	p := &part{approval: waiting}
	t.show(e, p)
	for _, id := range ids {
		t.held[id] = p
	}
}

func (t *transcript) release(e *streamsv1.Event, id string) {
	p := t.held[id]
	if p == nil {
		return
	}
	delete(t.held, id)
	for _, other := range t.held {
		if other == p {
			return
		}
	}
	p.approval, t.version = ended, e.GetOffset()
}

func (t *transcript) sent(e *streamsv1.Event, m *agentsv1.MessageSent) {
	switch {
	case m.GetKind() == journal.Notice && t.pausing:
		t.pausing = false
		t.beginAll(e, t.inbox, paused)
		for i := range t.inbox {
			t.inbox[i].reply = nil // When the agent goes on, it is with a new reply.
		}
		if t.open == nil {
			t.begin(e, t.newReply(e), "")
		}
		t.show(e, &part{text: m.GetText()})
		t.end(e, paused)
	case m.GetKind() == journal.Notice:
		t.notice = m.GetText()
	case m.GetKind() == journal.Progress && e.GetSource().GetKind() != processor.PlatformKind:
		t.show(e, &part{text: m.GetText()})
	}
	// Any other repeats the text of the model's requests.
}

func (t *transcript) turnEnded(e *streamsv1.Event, turn *agentsv1.TurnEnded) {
	ending := answered
	switch {
	case turn.GetStopped():
		ending = stopped
		dropped := 0
		for dropped < len(t.inbox) && t.inbox[dropped].offset <= turn.GetThroughOffset() {
			dropped++
		}
		t.dropInputs(e, dropped)
	case t.notice != "" && !t.silent:
		ending = failed
		if turn.GetError() == "" { // The notice is the answer, and tells an operator how to configure a model.
			t.notice = journal.FailedNotice
		}
		t.show(e, &part{text: t.notice})
	}
	t.end(e, ending)
	t.notice, t.silent = "", false
}

// dropInputs ends the replies to the first n waiting messages, and the waits of the runs that a stop cancels.
func (t *transcript) dropInputs(e *streamsv1.Event, n int) {
	dropped, later := t.inbox[:n], t.inbox[n:]
	t.inbox = later
	// A message that came after the stop keeps the reply that it shares with one before.
	t.beginAll(e, slices.DeleteFunc(slices.Clone(dropped), func(in input) bool {
		return slices.ContainsFunc(later, func(other input) bool { return other.reply == in.reply })
	}), stopped)
	for id := range t.held {
		t.release(e, id)
	}
}

// underWay returns the reply that the model is working on, or else the next that it will, or nil.
func (t *transcript) underWay() *message {
	reply := t.open
	for _, in := range t.inbox {
		reply = cmp.Or(reply, in.reply)
	}
	return reply
}
