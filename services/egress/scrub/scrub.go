// Package scrub removes secrets from what a server sends back, as they were sent and in their common encodings.
package scrub

import (
	"errors"
	"io"
	"slices"
)

// Mask takes a secret's place. It needs no escape in JSON or HTML.
const Mask = "[REDACTED]"

// A Set is the secrets to remove. The zero value removes nothing.
type Set struct {
	secrets []*Secret
	starts  filter
}

// Add has the set remove one more secret.
func (s *Set) Add(secret *Secret) {
	if !slices.Contains(s.secrets, secret) {
		s.secrets = append(s.secrets, secret)
		s.starts.merge(&secret.starts)
	}
}

// Empty reports whether the set removes nothing.
func (s *Set) Empty() bool { return len(s.secrets) == 0 }

// String returns a whole text, scrubbed.
func (s *Set) String(text string) string {
	data := []byte(text)
	if _, n := s.find(data, true); n == 0 {
		return text
	}
	clean, _ := s.scrub(nil, data, true)
	return string(clean)
}

// scrub appends text to clean, scrubbed. If more text may follow, it holds back a suffix that could be
// the start of a secret, and returns that as undecided.
func (s *Set) scrub(clean, text []byte, final bool) (_, undecided []byte) {
	for {
		at, n := s.find(text, final)
		clean = append(clean, text[:at]...)
		if n <= 0 {
			return clean, text[at:]
		}
		clean, text = append(clean, Mask...), text[at+n:]
	}
}

// find returns the position and the length, or [partial], of the first match. With none it returns len(text), 0.
func (s *Set) find(text []byte, final bool) (at, n int) {
	if s.Empty() {
		return len(text), 0
	}
	for at, c := range text {
		if startsEscape[c] {
			if !s.starts.mayStartAt(text[at:]) {
				continue
			}
		} else if at+1 < len(text) && !s.starts.hasPair(c, text[at+1]) && (!startsEscape[text[at+1]] || !s.starts.hasFirst(c)) {
			continue
		}
		if n := s.longest(text[at:], final); n != 0 {
			return at, n
		}
	}
	return len(text), 0
}

func (s *Set) longest(text []byte, final bool) (longest int) {
	for _, secret := range s.secrets {
		for _, needle := range secret.needles {
			if !startsEscape[text[0]] && lower(text[0]) != lower(needle[0]) {
				continue
			}
			n := match(needle, text, final)
			if n == partial {
				return partial
			}
			longest = max(longest, n)
		}
	}
	return longest
}

// Reader returns r, scrubbed across the borders of its reads. It passes on at once all that cannot be the
// start of a secret. If r fails, what was held back is dropped.
func (s *Set) Reader(r io.Reader) io.Reader {
	if s.Empty() {
		return r
	}
	return &reader{set: s, source: r}
}

type reader struct {
	set                 *Set
	source              io.Reader
	buffer, clean, held []byte // clean is the part of buffer that is yet to be read
	err                 error
}

func (r *reader) Read(p []byte) (int, error) {
	for len(r.clean) == 0 && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.source.Read(p)
		text, final := p[:n], errors.Is(r.err, io.EOF)
		if len(r.held) > 0 {
			text = append(r.held, text...)
		} else if _, found := r.set.find(text, final); found == 0 && n > 0 {
			return n, r.err
		}
		r.buffer, text = r.set.scrub(r.buffer[:0], text, final)
		r.clean, r.held = r.buffer, append(r.held[:0], text...)
	}
	n := copy(p, r.clean)
	r.clean = r.clean[n:]
	if len(r.clean) > 0 {
		return n, nil
	}
	return n, r.err
}
