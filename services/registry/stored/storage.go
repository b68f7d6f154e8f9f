package stored

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/bulk"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	objectCreated = processor.TypePrefix + "capability-host/object-created"
	objectDeleted = processor.TypePrefix + "capability-host/object-deleted"
)

// streamOf returns the stream that a stateful object's records belong to. It lies under its context's base, and
// goes with that.
func streamOf(code *Code) string {
	hash := sha256.Sum256([]byte(strings.Join(code.Path, "\n")))
	return streampath.Join(code.Home.GetBase(), "itx/objects/"+hex.EncodeToString(hash[:16]))
}

func stateKey(stream string) string { return streampath.Record(stream, "state") }

// A storage is a stateful object's records. [sandbox.Storage] has the contract.
type storage struct {
	journal processor.Journal
	records bulk.Reader
	code    *Code
	stream  string
	state   *registryv1.ObjectState // nil until the first commit
	saved   bool                    // this instance has written the state, with its owner
	staged  int                     // the parts of the redo log
}

// openStorage reads an object's state, if the code's installer may have it.
func (r *Runtime) openStorage(ctx context.Context, code *Code) (*storage, error) {
	s := &storage{journal: r.config.Journal, records: bulk.Reader{Journal: r.config.Journal, Namespace: code.Home.GetProject()}, code: code, stream: streamOf(code)}
	state := new(registryv1.ObjectState)
	found, err := s.journal.ReadRecord(ctx, code.Home.GetProject(), stateKey(s.stream), state)
	if err != nil || !found {
		return s, err
	}
	s.state = state
	if !auth.Overrules(code.Installer, state.GetOwner()) {
		return nil, errs.Forbidden.Errorf("a wider grant's object keeps its state at %q; choose another name", strings.Join(code.Path, "."))
	}
	return s, nil
}

func (s *storage) pageKey(number int) string {
	return streampath.Record(s.stream, fmt.Sprintf("page/%08x", number))
}

func (s *storage) write(commit *streamsv1.CommitRequest) error {
	commit.Namespace, commit.Path = s.code.Home.GetProject(), s.stream
	_, err := s.journal.Write(context.Background(), s.code.Tenure, commit)
	return err
}

func (s *storage) Read(ctx context.Context, first, count int) ([]byte, error) {
	if count == 0 {
		return nil, nil
	}
	data, places := make([]byte, count*sandbox.PageSize), map[string]int{}
	request := &streamsv1.ReadRecordsRequest{Namespace: s.code.Home.GetProject()}
	for i := range count {
		request.Keys = append(request.Keys, s.pageKey(first+i))
		places[request.GetKeys()[i]] = i * sandbox.PageSize
	}
	found, err := s.journal.ReadRecords(ctx, request)
	for _, record := range found.GetRecords() {
		copy(data[places[record.GetKey()]:], record.GetValue())
	}
	return data, cmp.Or(err, s.code.Tenure.Check())
}

func (s *storage) Commit(pages map[int]string, to sandbox.State) error {
	if s.staged == 0 {
		return s.commit(pages, to)
	}
	if err := s.Stage(pages); err != nil {
		return err
	}
	if err := s.commit(nil, to, s.redoHead(true)); err != nil {
		return err
	}
	return s.redo(context.Background())
}

// commit writes pages, a state and more records in one step.
func (s *storage) commit(pages map[int]string, to sandbox.State, more ...*streamsv1.Record) error {
	before, home := s.state, s.code.Home
	after := &registryv1.ObjectState{
		Place: &registryv1.ObjectCreated{Context: home.GetContext(), Path: s.code.Path}, Owner: s.code.Installer, Pages: int64(to.Pages), Alarm: to.Alarm,
	}
	commit := &streamsv1.CommitRequest{Records: more}
	if before == nil {
		commit.Events = append(commit.Events, processor.Event(objectCreated, after.GetPlace()))
	}
	if !s.saved || before.GetPages() != after.GetPages() || before.GetAlarm() != after.GetAlarm() {
		commit.Records = append(commit.Records, processor.Record(stateKey(s.stream), after))
	}
	for number, page := range pages {
		commit.Records = append(commit.Records, &streamsv1.Record{Key: s.pageKey(number), Value: []byte(page)})
	}
	for number := to.Pages; number < int(before.GetPages()); number++ {
		commit.DiscardRecords = append(commit.DiscardRecords, s.pageKey(number))
	}
	if before.GetAlarm() != after.GetAlarm() {
		commit.Done, commit.Due = s.alarmDue(before.GetAlarm()), s.alarmDue(after.GetAlarm())
		s.holdFor(commit, after.GetAlarm())
	}
	if err := s.write(commit); err != nil {
		return err
	}
	s.state, s.saved = after, true
	return nil
}

// DeleteState removes all that the stateful object at a place has stored. code needs no ID and no Address, and
// its Installer is who asks. Code that is still provided there starts again with nothing.
func (r *Runtime) DeleteState(ctx context.Context, code Code) error {
	code.Address = &registryv1.Address{Type: Object}
	// Someone who may not delete the state may not stop the object either.
	if _, err := r.openStorage(ctx, &code); err != nil {
		return err
	}
	return r.exclusively(&code, func() error {
		s, err := r.openStorage(ctx, &code)
		if err != nil || s.state == nil {
			return err
		}
		_, err = s.journal.Write(ctx, code.Tenure, &streamsv1.CommitRequest{
			Namespace: code.Home.GetProject(), Path: s.stream, DeleteRecordPrefixes: []string{streampath.Record(s.stream, "")}, Done: s.alarmDue(s.state.GetAlarm()),
			DeleteRecords: []string{alarmHold(s.stream)}, Events: []*streamsv1.EventInput{processor.Event(objectDeleted, s.state.GetPlace())}, Essential: true,
		})
		return err
	})
}
