package frame

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"
	"unsafe"
)

const (
	bufferSize = 64 << 10
	backlog    = 4 << 20 // unwritten bytes past which Send waits
)

// A Conn carries frames over a socket. Frames leave in the order that they were queued, and those
// queued while a write is under way share the next one.
type Conn struct {
	socket   io.ReadWriteCloser
	reader   *bufio.Reader
	maxFrame int

	mu      sync.Mutex
	queued  []byte
	room    chan struct{} // made by a sender that waits, and closed when queued is taken
	closing bool          // nothing more is queued
	wake    chan struct{}
	closed  chan struct{}
}

// NewConn returns a Conn that refuses to read a frame with more than maxSize bytes in its fields.
func NewConn(socket io.ReadWriteCloser, maxSize int) *Conn {
	c := &Conn{
		socket:   socket,
		reader:   bufio.NewReaderSize(socket, bufferSize),
		maxFrame: maxSize + Overhead,
		wake:     make(chan struct{}, 1),
		closed:   make(chan struct{}),
	}
	go c.write()
	return c
}

// Read returns the next frame. One goroutine at a time may call it.
func (c *Conn) Read() (Frame, error) {
	head, err := c.reader.Peek(lengthSize)
	if err != nil {
		return Frame{}, err
	}
	size := int(binary.LittleEndian.Uint32(head))
	if size > c.maxFrame {
		return Frame{}, fmt.Errorf("%w: %d bytes is over the limit of %d", ErrMalformed, size, c.maxFrame)
	}
	_, _ = c.reader.Discard(lengthSize) // It is buffered.
	body := make([]byte, size)
	if _, err := io.ReadFull(c.reader, body); err != nil {
		return Frame{}, err
	}
	return Parse(unsafe.String(unsafe.SliceData(body), size)) //nolint:gosec // Nothing else has body, which may be megabytes.
}

// Post queues f without waiting. It is for small frames whose number the caller bounds.
// A closed Conn drops f; Read is what reports a broken socket.
func (c *Conn) Post(f Frame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue(f)
}

// Send is like Post, but first waits until the peer has caught up. It fails only if ctx ends.
func (c *Conn) Send(ctx context.Context, f Frame) error {
	c.mu.Lock()
	for len(c.queued) > backlog && !c.closing {
		if c.room == nil {
			c.room = make(chan struct{})
		}
		room := c.room
		c.mu.Unlock()
		select {
		case <-room:
		case <-c.closed:
		case <-ctx.Done():
			return ctx.Err()
		}
		c.mu.Lock()
	}
	defer c.mu.Unlock()
	c.queue(f)
	return nil
}

func (c *Conn) queue(f Frame) {
	if c.closing {
		return
	}
	if len(c.queued) == 0 {
		c.signal()
	}
	c.queued = f.Append(slices.Grow(c.queued, f.Size()+64))
}

func (c *Conn) signal() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *Conn) write() {
	defer close(c.closed)
	var batch []byte
	for range c.wake {
		runtime.Gosched() // The goroutines that are ready may have frames for the same write.
		c.mu.Lock()
		batch, c.queued = c.queued, batch[:0]
		last := c.closing
		if c.room != nil {
			close(c.room)
			c.room = nil
		}
		c.mu.Unlock()

		if _, err := c.socket.Write(batch); err != nil || last {
			c.stopQueueing()
			return
		}
		if cap(batch) > bufferSize {
			batch = nil
		}
	}
}

func (c *Conn) stopQueueing() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closing = true
	c.signal()
}

// Finish returns once all that is queued has been written. Later frames are dropped.
func (c *Conn) Finish() {
	c.stopQueueing()
	<-c.closed
}

// Close closes the socket and drops what is queued.
func (c *Conn) Close() {
	_ = c.socket.Close() // Nothing that was written is at stake.
	c.Finish()
}
