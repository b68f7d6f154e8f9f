package stored

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/sandbox"
)

const (
	codeLogged = processor.TypePrefix + "capability-host/code-logged"
	// An instance's lines that wait to be journaled. More are dropped, and counted.
	maxWaitingLines = 1000
	maxLineBytes    = 16 << 10
	// maxCommitLines keeps a commit well within the size of a message.
	maxCommitLines = 100
)

// A logWriter appends an instance's console to the stream "itx/logs" under its home. It never holds the code up.
type logWriter struct {
	instance *instance
	source   *streamsv1.Source

	mu      sync.Mutex
	waiting []sandbox.Log
	dropped int
	writing bool
}

func (w *logWriter) add(line sandbox.Log) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(line.Message) > maxLineBytes {
		line.Message = strings.ToValidUTF8(line.Message[:maxLineBytes], "") + "…"
	}
	if len(w.waiting) < maxWaitingLines {
		w.waiting = append(w.waiting, line)
	} else {
		w.dropped++
	}
	if !w.writing {
		w.writing = true
		go w.write()
	}
}

func (w *logWriter) take() []sandbox.Log {
	w.mu.Lock()
	defer w.mu.Unlock()
	n := min(len(w.waiting), maxCommitLines)
	lines := slices.Clone(w.waiting[:n])
	w.waiting = slices.Delete(w.waiting, 0, n)
	if n == 0 {
		w.waiting = nil
	}
	if w.dropped > 0 { // They came after all that waits.
		w.waiting = append(w.waiting, sandbox.Log{Level: "warn", Message: fmt.Sprintf("%d lines were dropped: the code logs faster than that can be stored", w.dropped)})
	}
	w.dropped, w.writing = 0, n > 0
	return lines
}

func (w *logWriter) write() {
	i := w.instance
	<-i.ready // Only code that was loaded logs.
	for lines := w.take(); len(lines) > 0; lines = w.take() {
		commit := &streamsv1.CommitRequest{
			Namespace: i.code.Home.GetProject(), Path: streampath.Join(i.code.Home.GetBase(), "itx/logs"), Sources: []*streamsv1.Source{w.source},
		}
		for _, line := range lines {
			logged := &registryv1.CodeLogged{Name: strings.Join(i.code.Path, "."), Level: line.Level, Message: i.loaded.Place(line.Message)}
			commit.Events = append(commit.Events, processor.Event(codeLogged, logged))
		}
		if _, err := i.runtime.config.Journal.Commit(i.runtime.ctx, commit); err != nil {
			i.runtime.config.Log.Debug("could not journal the log of stored code", "error", err)
		}
	}
}
