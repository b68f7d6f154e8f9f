// Package scrub removes secrets from what a server sends back, as they were sent and in their common encodings.
package scrub

import (
	"errors"
	"io"
	"slices"
	"strings"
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
	if _, n := s.find(data, 0, true); n == 0 {
		return text
	}
	clean, _ := (&Reader{set: s}).scrub(nil, data, 0, true)
	return string(clean)
}

// find returns the position and the length, or [partial], of the first match at or after from. With none it returns
// len(text), 0.
func (s *Set) find(text []byte, from int, final bool) (at, n int) {
	if s.Empty() {
		return len(text), 0
	}
	for at := from; at < len(text); at++ {
		if c := text[at]; startsEscape[c] {
			if !s.starts.mayStartAt(text[at:]) {
				continue
			}
		} else if at+1 < len(text) && !s.starts.hasPair(c, text[at+1]) && (!startsEscape[text[at+1]] || !s.starts.hasFirst(c)) {
			continue
		}
		if n := s.longest(text[:at], text[at:], final); n != 0 {
			return at, n
		}
	}
	return len(text), 0
}

func (s *Set) longest(before, text []byte, final bool) (longest int) {
	for _, secret := range s.secrets {
		for _, word := range secret.words {
			switch n := wordAt(word, text, final); {
			case n == 0 || endsInWord(before):
			case n == partial:
				return partial
			default:
				longest = max(longest, n)
			}
		}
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

// Reader returns r, scrubbed across the borders of its reads.
func (s *Set) Reader(r io.Reader) *Reader { return &Reader{set: s, source: r} }

// A Reader passes on at once all that cannot be the start of a secret. If its source fails, what was held back is dropped.
type Reader struct {
	// KeepLength makes each mask as long as what it hides.
	KeepLength bool
	// Refusal, if it is set, ends the text at the first secret, in place of a mask.
	Refusal error

	set    *Set
	source io.Reader
	// window has the last few bytes that were decided, which are the first seen of it, and then those held back.
	window        []byte
	seen          int
	buffer, clean []byte // clean is the part of buffer that is yet to be read
	masked        bool
	err           error
}

// Masked reports whether a secret has been found so far.
func (r *Reader) Masked() bool { return r.masked }

func (r *Reader) Read(p []byte) (int, error) {
	for len(r.clean) == 0 && r.err == nil && len(p) > 0 {
		var n, decided int
		n, r.err = r.source.Read(p)
		r.window = append(r.window, p[:n]...)
		r.buffer, decided = r.scrub(r.buffer[:0], r.window, r.seen, errors.Is(r.err, io.EOF))
		r.clean, r.seen = r.buffer, min(decided, lookBehind)
		r.window = append(r.window[:0], r.window[decided-r.seen:]...)
	}
	n := copy(p, r.clean)
	r.clean = r.clean[n:]
	if len(r.clean) > 0 {
		return n, nil
	}
	return n, r.err
}

// scrub appends text[from:] to clean, scrubbed, and returns how far it got. If more text may follow, it stops before
// a suffix that could be the start of a secret.
func (r *Reader) scrub(clean, text []byte, from int, final bool) (_ []byte, decided int) {
	for {
		at, n := r.set.find(text, from, final)
		clean = append(clean, text[from:at]...)
		if n <= 0 {
			return clean, at
		}
		r.masked, from = true, at+n
		switch {
		case r.Refusal != nil:
			r.err = r.Refusal
			return clean, at
		case r.KeepLength:
			clean = append(clean, (Mask + strings.Repeat("*", n))[:n]...)
		default:
			clean = append(clean, Mask...)
		}
	}
}
