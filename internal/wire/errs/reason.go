package errs

import "github.com/go-json-experiment/json"

// A Reason tells apart errors that have the same code. Callers see it as the detail "reason".
// It is the only detail that the server's own code may branch on.
type Reason string

// The reasons that more than one service knows.
const (
	// WaitLost says that a caller's wait for an approval was cut off. The approval is still pending.
	WaitLost Reason = "wait-lost"
	// NotSent says that nothing reached the other side, so trying again is safe.
	NotSent Reason = "not-sent"
	// NotConnected says that a person must first connect an account, at the link in the detail "connectUrl".
	NotConnected Reason = "not-connected"
	// Offline says that a live capability's provider is not connected. It may come back.
	Offline Reason = "offline"
	// Interrupted says that a script was cut off, and may have run in whole or in part.
	Interrupted Reason = "interrupted"
	// Revoked says that a token, an alias or a mount that the grant was obtained through has ended.
	Revoked Reason = "revoked"
	// Rejected says that a person has rejected the call.
	Rejected Reason = "rejected"
	// DiskFull and OverQuota refuse a write for lack of room.
	DiskFull  Reason = "disk-full"
	OverQuota Reason = "over-quota"
)

// Because returns a copy of e with a reason.
func (e *Error) Because(reason Reason) *Error { return e.With("reason", reason) }

// ReasonOf returns what [Error.Because] gave err, or "".
func ReasonOf(err error) Reason {
	var reason Reason
	if err != nil && From(err).Details["reason"] != nil {
		_ = json.Unmarshal(From(err).Details["reason"], &reason) // A reason that is not a string is none.
	}
	return reason
}

// NoRoom reports whether err refused a write because the disk or the project's quota is full.
func NoRoom(err error) bool {
	reason := ReasonOf(err)
	return reason == DiskFull || reason == OverQuota
}
