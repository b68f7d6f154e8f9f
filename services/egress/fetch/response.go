package fetch

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/exchange"
	"github.com/itx/itx/services/egress/outbound"
)

const unknownEncoding errs.Reason = "unknown-encoding"

// chunkBytes is the most of a body that one message carries.
const chunkBytes = 64 << 10

var chunks = sync.Pool{New: func() any { return new([chunkBytes]byte) }}

// A Response is a server's answer, scrubbed of the secrets that were sent.
type Response struct {
	exchange *exchange.Exchange
	head     *egressv1.FetchResponse
	body     io.Reader
	raw      io.Closer // under body
	// short says that the body fits in one message, so the head waits for it.
	short bool
	// sized says that the server gave a content-length, which scrubbing or decoding may have made wrong.
	sized bool
}

func newResponse(x *exchange.Exchange, h *hop, answer *http.Response) (*Response, error) {
	clean := func(text string) string { return strings.ToValidUTF8(x.Used.String(text), "\uFFFD") }
	r := &Response{exchange: x, raw: answer.Body, short: answer.Body == http.NoBody || answer.ContentLength >= 0 && answer.ContentLength < chunkBytes}
	body, decoded := outbound.Decode(answer)
	if !decoded && !x.Used.Empty() {
		return nil, errs.Forbidden.Errorf("the response has the content-encoding %.100q, in which secrets cannot be found and scrubbed", clean(answer.Header.Get("Content-Encoding"))).Because(unknownEncoding)
	}
	if h.method != http.MethodHead && answer.Body != http.NoBody && !x.Used.Empty() {
		r.sized = answer.Header["Content-Length"] != nil
		delete(answer.Header, "Content-Length")
	}
	_, statusText, _ := strings.Cut(answer.Status, " ")
	r.body = x.Used.Reader(x.Watch(body, "response"))
	r.head = &egressv1.FetchResponse{
		Status: int32(answer.StatusCode), StatusText: clean(statusText), //nolint:gosec // Three digits.
		Url: clean(h.shown), Redirected: h.options.GetRedirects() > 0,
		Headers: make([]*egressv1.Header, 0, len(answer.Header)+1),
	}
	for name, texts := range answer.Header {
		name = strings.ToLower(clean(name))
		for _, text := range texts {
			r.head.Headers = append(r.head.Headers, &egressv1.Header{Name: name, Value: clean(text)})
		}
	}
	slices.SortStableFunc(r.head.Headers, func(a, b *egressv1.Header) int { return strings.Compare(a.GetName(), b.GetName()) })
	return r, nil
}

// Stream sends the head, and then each part of the body as it arrives. A short response is one message.
func (r *Response) Stream(send func(*egressv1.FetchResponse) error) error {
	buffer := chunks.Get().(*[chunkBytes]byte)
	defer chunks.Put(buffer)
	var n int
	var err error
	for r.short && n < chunkBytes && err == nil {
		var more int
		more, err = r.body.Read(buffer[n:])
		n += more
	}
	if r.sized && errors.Is(err, io.EOF) {
		r.head.Headers = append(r.head.Headers, &egressv1.Header{Name: "content-length", Value: strconv.Itoa(n)})
	}
	for part := r.head; ; part = new(egressv1.FetchResponse) {
		ended := errors.Is(err, io.EOF)
		if part == r.head || n > 0 || ended {
			part.Body, part.More = bytes.Clone(buffer[:n]), !ended
			if err := send(part); err != nil || ended {
				return err
			}
		}
		if err != nil {
			return r.exchange.Failure(err, "reading the response")
		}
		n, err = r.body.Read(buffer[:])
	}
}

// Read reads the body alone, in place of [Response.Stream].
func (r *Response) Read(p []byte) (int, error) { return r.body.Read(p) }

// Abort makes reading the body fail with a cause. It may be called from any goroutine.
func (r *Response) Abort(cause error) { r.exchange.Cancel(cause) }

// Close releases the connection. Call it exactly once.
func (r *Response) Close() {
	_ = r.raw.Close() // It was only read.
	r.exchange.Close()
}
