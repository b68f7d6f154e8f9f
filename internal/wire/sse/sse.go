// Package sse reads server-sent events.
package sse

import (
	"bufio"
	"bytes"
	"io"
	"iter"
	"strconv"
	"time"
)

// ErrTooLong is the error of a line or an event that is over [Reader.MaxBytes].
var ErrTooLong = bufio.ErrTooLong

// A Reader reads one stream of events, which may span several responses if the client reconnects.
type Reader struct {
	// MaxBytes bounds each line and each event's data.
	MaxBytes int
	// LastID is the last id that a complete event set. A client sends it as Last-Event-ID when it reconnects.
	LastID string
	// Retry is how long to wait before reconnecting. The server may change it, up to about a minute.
	Retry time.Duration
}

// Events yields the data of each event in a body, which is empty if the event has only a name. The data is valid
// until the next iteration. An event that the end of the body cuts off is dropped. If reading fails, the last
// pair has the error.
func (r *Reader) Events(body io.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		lines := bufio.NewScanner(body)
		lines.Buffer(nil, r.MaxBytes)
		var data []byte
		id, named := r.LastID, false
		for lines.Scan() {
			if len(lines.Bytes()) == 0 {
				r.LastID = id
				if (named || len(data) > 0) && !yield(bytes.TrimSuffix(data, []byte("\n")), nil) {
					return
				}
				data, named = data[:0], false
				continue
			}
			field, text, _ := bytes.Cut(lines.Bytes(), []byte(":"))
			text = bytes.TrimPrefix(text, []byte(" "))
			switch string(field) {
			case "data":
				data = append(append(data, text...), '\n')
			case "event":
				named = true
			case "id":
				id = string(text)
			case "retry":
				if ms, err := strconv.ParseUint(string(text), 10, 16); err == nil {
					r.Retry = time.Duration(ms) * time.Millisecond
				}
			}
			if len(data) > r.MaxBytes {
				yield(nil, ErrTooLong)
				return
			}
		}
		if err := lines.Err(); err != nil {
			yield(nil, err)
		}
	}
}
