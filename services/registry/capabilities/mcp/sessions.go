package mcp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"strings"
	"sync"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/mcpclient"
	"github.com/itx/itx/services/registry/capability"
)

const (
	// How many callers' sessions a replica remembers, and for how long.
	maxSessions = 10_000
	sessionTTL  = 24 * time.Hour
	// idleTime is how long a server's session stays open with no call.
	idleTime = 30 * time.Minute
	// checkEvery is how often an open session looks whether its mount still stands.
	checkEvery = 2 * time.Second
)

// sessions keeps an MCP session for each mount and calling context, since each context may have its own secrets. It
// ends one when it has been idle for long, or its mount has gone.
type sessions struct {
	fetcher capability.Fetcher
	known   *resident.Memo[[sha256.Size]byte, *session]
	making  *sync.Mutex // so that first calls at once get one session
}

func newSessions(fetcher capability.Fetcher) sessions {
	return sessions{fetcher, resident.NewMemo[[sha256.Size]byte, *session](maxSessions, sessionTTL), new(sync.Mutex)}
}

type session struct {
	slot *mcpclient.Slot

	mu       sync.Mutex
	calls    int
	lastUsed time.Time
	// neededUntil keeps it from being idle while a run that has left memory may have a request of it held.
	neededUntil time.Time
	// mount and caller are those of the last call.
	mount   *capability.Mount
	caller  *itxv1.Envelope
	watched bool
}

// acquire returns the slot of a caller's session, which stays open until release is called.
func (ss sessions) acquire(ctx context.Context, mount *capability.Mount, s server, stateful bool) (_ *mcpclient.Slot, release func()) {
	caller := auth.From(ctx)
	key := sha256.Sum256([]byte(strings.Join([]string{
		mount.Home.GetContext(), mount.Installer.GetRoot().GetContext(), caller.GetOrigin().GetContext(), caller.GetAuthor().GetOrigin().GetContext(), string(mount.Props),
	}, "\n")))
	ss.making.Lock()
	open, _ := ss.known.Get(key, func() (*session, error) { return &session{slot: mcpclient.NewSlot(stateful)}, nil }) // It cannot fail.
	ss.making.Unlock()
	open.mu.Lock()
	defer open.mu.Unlock()
	open.calls++
	return open.slot, func() {
		open.mu.Lock()
		defer open.mu.Unlock()
		open.calls, open.lastUsed, open.mount, open.caller = open.calls-1, time.Now(), mount, caller
		if ctx.Err() != nil && caller.GetCallKey() != "" {
			open.neededUntil = time.Now().Add(sessionTTL)
		}
		if !open.watched && open.slot.Open() {
			open.watched = true
			time.AfterFunc(checkEvery, func() { ss.watch(open, s) })
		}
	}
}

// watch ends a session if it is no longer needed, and otherwise looks again later.
func (ss sessions) watch(open *session, s server) {
	open.mu.Lock()
	mount := open.mount
	open.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), checkEvery)
	gone := mount.Check(ctx) != nil && ctx.Err() == nil
	cancel()

	open.mu.Lock()
	defer open.mu.Unlock()
	idle := time.Since(open.lastUsed) >= idleTime && time.Now().After(open.neededUntil)
	if open.calls > 0 || !idle && (!gone || open.mount != mount) {
		time.AfterFunc(checkEvery, func() { ss.watch(open, s) })
		return
	}
	open.watched = false
	ss.end(open.caller, mount, s, open.slot)
}

// end tells a server in the background that a session is over. The request is the installer's own, since the caller
// and the mount may have ended. It is not worth a person's time, so it is left out where one might be asked.
func (ss sessions) end(caller *itxv1.Envelope, mount *capability.Mount, s server, slot *mcpclient.Slot) {
	taken := slot.Take()
	if taken == nil || auth.IsConfined(mount.Installer) {
		return
	}
	served := cmp.Or(caller.GetAuthor().GetOrigin(), caller.GetOrigin())
	ctx := capability.WithWitness(auth.With(context.Background(), &itxv1.Envelope{Grant: mount.Installer, Origin: served}), ungated{})
	go transport(ss.fetcher, &capability.Mount{Home: mount.Home, Installer: mount.Installer}, s).End(ctx, taken)
}

// ungated is the witness of a request that gives up at any gate.
type ungated struct{}

func (ungated) Reached(_ context.Context, step capability.Step) error {
	if len(step.Guards) > 0 {
		return errors.ErrUnsupported
	}
	return nil
}

func (ungated) Requested(context.Context, ...*registryv1.TracedRequest) {}
func (ungated) Waiting(*registryv1.RunWait) *registryv1.RunWait         { return nil }
