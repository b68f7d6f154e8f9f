package stored

import (
	"context"
	"fmt"
	"maps"
	"slices"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/wire/errs"
)

// A change that is too large for one commit of the store goes through a redo log. Its pages are first staged in the
// log's parts. One commit then writes the object's state and marks the log as committed. Last, the pages are copied to
// their places and the log is deleted. An instance that finds a log finishes it or deletes it before it reads a page.

const (
	partPages = 128
	// partsAtOnce is how many parts one commit copies.
	partsAtOnce = 8
)

func (s *storage) redoKey(name string) string { return streampath.Record(s.stream, "redo/"+name) }

func (s *storage) partKey(part int) string { return s.redoKey(fmt.Sprintf("%08x", part)) }

// redoHead returns the record that says how many parts the log has, and whether they count.
func (s *storage) redoHead(committed bool) *streamsv1.Record {
	return &streamsv1.Record{Key: s.redoKey("head"), Value: fmt.Append(nil, s.staged, committed)}
}

func (s *storage) Stage(pages map[int]string) error {
	commit := new(streamsv1.CommitRequest)
	for numbers := range slices.Chunk(slices.Sorted(maps.Keys(pages)), partPages) {
		part := map[int]string{}
		for _, number := range numbers {
			part[number] = pages[number]
		}
		commit.Records = append(commit.Records, &streamsv1.Record{Key: s.partKey(s.staged), Value: []byte(frame.JoinPages(part))})
		s.staged++
	}
	commit.Records = append(commit.Records, s.redoHead(false))
	return s.write(commit)
}

// recover deals with the log of an instance that ended in the middle of a change.
func (s *storage) recover(ctx context.Context) error {
	key := s.redoKey("head")
	found, err := s.records.Get(ctx, key)
	if err != nil || found[key] == nil {
		return err
	}
	var committed bool
	if _, err := fmt.Sscan(string(found[key]), &s.staged, &committed); err != nil {
		return err
	}
	if committed {
		return s.redo(ctx)
	}
	return s.dropLog()
}

// redo copies the pages of a committed log, even in a full project. It may be repeated from the start.
func (s *storage) redo(ctx context.Context) error {
	for keys := range slices.Chunk(s.partKeys(), partsAtOnce) {
		parts, err := s.records.Get(ctx, keys...)
		if err != nil {
			return err
		}
		pages := map[int]string{}
		for _, key := range keys {
			if parts[key] == nil {
				return errs.Unavailable.Errorf("a part of the object's last change is missing")
			}
			if err := (frame.Frame{ID: frame.MaxPages, Fields: []string{string(parts[key])}}).SplitPages(pages); err != nil {
				return err
			}
		}
		commit := &streamsv1.CommitRequest{Essential: true}
		for number, page := range pages {
			if number < int(s.state.GetPages()) {
				commit.Records = append(commit.Records, &streamsv1.Record{Key: s.pageKey(number), Value: []byte(page)})
			}
		}
		if err := s.write(commit); err != nil {
			return err
		}
	}
	return s.dropLog()
}

func (s *storage) partKeys() (keys []string) {
	for part := range s.staged {
		keys = append(keys, s.partKey(part))
	}
	return keys
}

func (s *storage) dropLog() error {
	err := s.write(&streamsv1.CommitRequest{DeleteRecords: append(s.partKeys(), s.redoKey("head")), Essential: true})
	s.staged = 0
	return err
}
