// Package frame is the protocol between the sandbox and its child processes.
//
// A frame is a 4-byte little-endian length and then that many bytes: the kind, the three numbers as
// uvarints, and each field as a uvarint length and its bytes.
package frame

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// A Kind says what a frame means. The comment of each gives its numbers and fields.
type Kind byte

// Frames from the parent.
const (
	Start     Kind = iota + 1 // Run; Ref: CPU time in nanoseconds; code, context, session, vars; see SeedField
	Stop                      // Run
	Invoke                    // Run, ID; live id, path, arguments as an array
	Transform                 // ID: 1 for a source map instead of code; filename, source
	Load                      // as Start, for stored code, with a Worker in place of vars
	Bundle                    // options as JSON
	Pages                     // Run; the bytes that a Read asked for
	Tick                      // Run: a durable run's next timer may be due
	Resume                    // Run: the past has been sent
	Grant                     // Run; Ref: 1 if it may have the memory that it asked for
)

// SeedField is the field that a Start frame has if its run is durable. Its ID then has the run's clock, in Unix
// microseconds, as has the Ref of each Return, Throw, Invoke and Tick that follows. If the run has a past, two more
// fields have the Digest of each of its calls, and the list of its Computed results.
const SeedField = 4

// Frames from either side. They answer a Call, an Invoke, a Transform, a Bundle or a Find. From a child, with the ID 0,
// they are the outcome of the script itself.
const (
	Return Kind = iota + 32 // Run, ID; value
	Throw                   // Run, ID; a Failure as JSON
)

// Frames from a child.
const (
	Call     Kind = iota + 64 // Run, ID; Ref: the Invoke being served, or 0; context, live id, path, each argument
	Abort                     // Run, ID
	Log                       // Run; level, message
	LogsCut                   // Run; ID: lines cut so far; Ref: their bytes
	Hung                      // Run: it is out of CPU time and cannot be interrupted
	Done                      // Run: its VM is gone, and this is its last frame
	Fatal                     // why the child is about to exit
	Find                      // the importing file, and what it imports
	Read                      // Run; ID: the first page; Ref: how many
	Write                     // Run; ID: the number of pages; Ref: the alarm; the pages that changed
	Idle                      // Run; ID: how many inputs a durable run has taken; Ref: when its next timer is due, or 0
	Computed                  // Run; the result of a built-in that the seed does not fix
	Replayed                  // Run; ID: the first call of the past that was not made again, or 0
	Need                      // Run; ID: what, such as NeedMemory; Ref: how much
	Stage                     // as Write, for a part of the next Write; an empty Pages answers it
)

// fieldCounts returns the least and the most fields that a frame of kind k has.
func (k Kind) fieldCounts() (least, most int, known bool) {
	switch k {
	case Stop, Abort, LogsCut, Hung, Done, Read, Tick, Resume, Idle, Replayed, Need, Grant:
		return 0, 0, true
	case Return, Throw, Fatal, Bundle, Pages, Write, Stage, Computed:
		return 1, 1, true
	case Transform, Log, Find:
		return 2, 2, true
	case Invoke:
		return 3, 3, true
	case Start:
		return 4, SeedField + 3, true
	case Load:
		return 4, 4, true
	case Call:
		return 3, maxFields, true
	}
	return 0, 0, false
}

const (
	lengthSize = 4
	maxFields  = 1 << 16 // JavaScript passes no more arguments than this

	// Overhead is the most that a frame adds to the bytes of its fields.
	Overhead = 1 + 3*binary.MaxVarintLen64 + maxFields*binary.MaxVarintLen32
)

// A Frame is one message.
type Frame struct {
	Kind   Kind
	Run    uint64
	ID     uint64
	Ref    uint64
	Fields []string
}

// ErrMalformed is wrapped by the error for bytes that are not a frame.
var ErrMalformed = errors.New("malformed frame")

// Append appends f, with its length, to b.
func (f Frame) Append(b []byte) []byte {
	start := len(b)
	b = append(b, 0, 0, 0, 0, byte(f.Kind))
	b = binary.AppendUvarint(b, f.Run)
	b = binary.AppendUvarint(b, f.ID)
	b = binary.AppendUvarint(b, f.Ref)
	for _, field := range f.Fields {
		b = binary.AppendUvarint(b, uint64(len(field)))
		b = append(b, field...)
	}
	binary.LittleEndian.PutUint32(b[start:], uint32(len(b)-start-lengthSize)) //nolint:gosec // Senders bound their fields.
	return b
}

// Parse reads the bytes that follow a frame's length. The frame has the fields that its kind requires,
// which are parts of body.
func Parse(body string) (Frame, error) {
	if len(body) == 0 {
		return Frame{}, fmt.Errorf("%w: it is empty", ErrMalformed)
	}
	f := Frame{Kind: Kind(body[0])}
	least, most, known := f.Kind.fieldCounts()
	if !known {
		return Frame{}, fmt.Errorf("%w: unknown kind %d", ErrMalformed, f.Kind)
	}
	body = body[1:]
	for _, number := range [...]*uint64{&f.Run, &f.ID, &f.Ref} {
		n, size := uvarint(body)
		if size <= 0 {
			return Frame{}, fmt.Errorf("%w: bad header", ErrMalformed)
		}
		*number, body = n, body[size:]
	}
	if least > 0 {
		f.Fields = make([]string, 0, least+1)
	}
	for len(body) > 0 && len(f.Fields) < most {
		n, size := uvarint(body)
		if size <= 0 || n > uint64(len(body[size:])) {
			return Frame{}, fmt.Errorf("%w: field %d runs past the end", ErrMalformed, len(f.Fields))
		}
		body = body[size:]
		f.Fields, body = append(f.Fields, body[:n]), body[n:]
	}
	if len(body) > 0 || !f.WellFormed() {
		return Frame{}, fmt.Errorf("%w: wrong number of fields for kind %d", ErrMalformed, f.Kind)
	}
	return f, nil
}

func uvarint(text string) (n uint64, size int) {
	return binary.Uvarint([]byte(text[:min(len(text), binary.MaxVarintLen64)]))
}

// WellFormed reports whether f has as many fields as its kind requires.
func (f Frame) WellFormed() bool {
	least, most, known := f.Kind.fieldCounts()
	return known && least <= len(f.Fields) && len(f.Fields) <= most
}

// Size returns the bytes in f's fields.
func (f Frame) Size() int {
	size := 0
	for _, field := range f.Fields {
		size += len(field)
	}
	return size
}
