// Package chunked turns a body that arrives as a series of messages into an [io.ReadCloser].
package chunked

// A Reader reads Chunk, and then each chunk that Next returns. An error of Next, such as io.EOF, follows the chunk
// that came with it, and is final.
type Reader struct {
	Chunk []byte
	Next  func() ([]byte, error)
	// Stop is what Close calls. It must interrupt Next.
	Stop func()
	err  error
}

func (r *Reader) Read(into []byte) (int, error) {
	for len(r.Chunk) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.Chunk, r.err = r.Next()
	}
	n := copy(into, r.Chunk)
	r.Chunk = r.Chunk[n:]
	return n, nil
}

// Close implements io.Closer.
func (r *Reader) Close() error {
	r.Stop()
	return nil
}
