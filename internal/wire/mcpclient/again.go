package mcpclient

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// idOf returns a request's id. One from a key fits 31 bits, as some servers need.
func (c Client) idOf(request Request) float64 {
	if c.Key == "" {
		return float64(lastID.Add(1))
	}
	hash := sha256.Sum256([]byte(strings.Join([]string{c.Key, request.Session.ID, request.Method, string(request.Params)}, "\x00")))
	return float64(binary.BigEndian.Uint32(hash[:])>>2 | 1<<30)
}

// Greets reports whether a message is one of those that begin a session.
func Greets(message []byte) bool {
	return slices.Contains([]string{"server/discover", "initialize", "notifications/initialized"}, gjson.GetBytes(message, "method").Str)
}

// Asks reports whether a message is the first of a call of a tool, a resource or a prompt.
func Asks(message []byte) bool {
	return slices.Contains([]string{"tools/call", "resources/read", "prompts/get"}, gjson.GetBytes(message, "method").Str)
}

// Apart returns a slot for one call, which starts in a session that is known from an earlier request. With no version
// it begins its own, and done then gives that to s if s has none.
func (s *Slot) Apart(version, id string) (_ *Slot, done func()) {
	apart, known := NewSlot(s.stateful), &Session{Version: version, ID: id}
	if version != "" {
		apart.current.Store(known)
	}
	return apart, func() {
		if session := apart.current.Load(); session != known {
			s.current.CompareAndSwap(nil, session)
		}
	}
}
