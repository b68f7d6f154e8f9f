package fetch

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/wire/chunked"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/exchange"
	"github.com/itx/itx/services/egress/outbound"
	"github.com/itx/itx/services/egress/scrub"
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
	// scrubbed is under body, if the request had a secret.
	scrubbed *scrub.Reader
}

// redactedHeader tells a caller that the body is not as the server sent it.
const redactedHeader = "itx-redacted"

var errSecretInBinary = errs.Forbidden.Errorf("the response is not text and has a secret in it, which cannot be removed without corrupting it").Because("secret-in-response")

// isText reports whether a mask can be seen in a body of some type. A body with no type is taken for text.
func isText(contentType string) bool {
	mediaType, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	return mediaType == "" || strings.HasPrefix(mediaType, "text/") || strings.Contains(contentType, "charset") ||
		slices.ContainsFunc([]string{"json", "/xml", "+xml", "yaml", "javascript", "urlencoded", "graphql"}, func(word string) bool { return strings.Contains(mediaType, word) })
}

// scrub has the body scrubbed. No change is silent: a short body's head says so, a mask shows in text, and any
// other body fails.
func (r *Response) scrub(answer *http.Response, asked *byteRange) error {
	r.scrubbed = r.exchange.Used.Reader(r.body)
	r.body = r.scrubbed
	if isPartial(answer) {
		skip, keep, err := narrow(answer, asked)
		if err != nil {
			return err
		}
		r.body, r.short, r.scrubbed.KeepLength = &section{r.scrubbed, skip, keep}, keep < chunkBytes, true
		answer.Header.Set("Content-Length", strconv.FormatInt(keep, 10))
	} else {
		r.sized = answer.Header["Content-Length"] != nil
		delete(answer.Header, "Content-Length")
	}
	if !r.short && !isText(answer.Header.Get("Content-Type")) {
		r.scrubbed.Refusal = errSecretInBinary
	}
	return nil
}

func (t *transfer) newResponse(h *hop, answer *http.Response) (*Response, error) {
	x, clean := t.Exchange, t.clean
	r := &Response{exchange: x, raw: answer.Body, short: answer.Body == http.NoBody || answer.ContentLength >= 0 && answer.ContentLength < chunkBytes}
	body, decoded := outbound.Decode(answer)
	if !decoded && !x.Used.Empty() {
		return nil, errs.Forbidden.Errorf("the response has the content-encoding %.100q, in which secrets cannot be found and scrubbed", clean(answer.Header.Get("Content-Encoding"))).Because(unknownEncoding)
	}
	r.body = x.Watch(body, "response")
	if h.method != http.MethodHead && answer.Body != http.NoBody && !x.Used.Empty() {
		if err := r.scrub(answer, t.asked); err != nil {
			return nil, err
		}
	}
	_, statusText, _ := strings.Cut(answer.Status, " ")
	r.head = &egressv1.FetchResponse{
		Status: int32(answer.StatusCode), StatusText: clean(statusText), //nolint:gosec // Three digits.
		Url: clean(h.shown), Redirected: h.options.GetRedirects() > 0, Requests: t.requests,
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
	if errors.Is(err, io.EOF) {
		r.describeWhole(n)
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

// describeWhole adds the headers that are known only once the whole body has been read.
func (r *Response) describeWhole(size int) {
	if r.sized {
		r.head.Headers = append(r.head.Headers, &egressv1.Header{Name: "content-length", Value: strconv.Itoa(size)})
	}
	if r.scrubbed != nil && r.scrubbed.Masked() {
		r.head.Headers = append(r.head.Headers, &egressv1.Header{Name: redactedHeader, Value: "true"})
	}
	r.sized, r.scrubbed = false, nil
}

// Status returns the status that the caller gets.
func (r *Response) Status() int32 { return r.head.GetStatus() }

// IsEventStream reports whether the body is meant to be read as it comes.
func (r *Response) IsEventStream() bool {
	return slices.ContainsFunc(r.head.GetHeaders(), func(h *egressv1.Header) bool {
		return h.GetName() == "content-type" && (strings.Contains(h.GetValue(), "event-stream") || strings.Contains(h.GetValue(), "ndjson"))
	})
}

// Buffer reads ahead until the body ends or fails, passes limit bytes, or has taken some time. It returns the head
// with what was read, where More says that this is not all. [Response.Stream] still sends the whole response.
func (r *Response) Buffer(limit int, patience time.Duration) *egressv1.FetchResponse {
	type read struct {
		data []byte
		err  error
	}
	reads, source, closed := make(chan read), r.body, r.exchange.Context
	go func() {
		for buffer, err := make([]byte, chunkBytes), error(nil); err == nil; {
			var n int
			n, err = source.Read(buffer)
			select {
			case reads <- read{bytes.Clone(buffer[:n]), err}:
			case <-closed.Done():
				return
			}
		}
	}()
	var ended error
	next := func(ctx context.Context) (part read) {
		if ended != nil {
			return read{err: ended}
		}
		select {
		case part = <-reads:
			ended = part.err
		case <-ctx.Done():
			part.err = context.Cause(ctx)
		}
		return part
	}
	ctx, cancel := context.WithTimeout(closed, patience)
	defer cancel()
	var start []byte
	for err := error(nil); err == nil && limit > 0 && len(start) <= limit; {
		part := next(ctx)
		start, err = append(start, part.data...), part.err
	}
	r.body = &chunked.Reader{Chunk: start, Next: func() ([]byte, error) {
		part := next(closed)
		return part.data, part.err
	}}
	whole := errors.Is(ended, io.EOF)
	if whole {
		r.describeWhole(len(start))
	}
	head := proto.CloneOf(r.head)
	head.Body, head.More = start[:min(len(start), limit)], !whole || len(start) > limit
	return head
}

// Abort makes reading the body fail with a cause. It may be called from any goroutine.
func (r *Response) Abort(cause error) { r.exchange.Cancel(cause) }

// Close releases the connection. Call it exactly once.
func (r *Response) Close() {
	_ = r.raw.Close() // It was only read.
	r.exchange.Close()
}
