package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/itx/itx/internal/wire/chunked"
	"github.com/itx/itx/internal/wire/value"
)

func (e *encoder) request(r *http.Request) (value.Value, error) {
	if r.URL == nil {
		return "", BadRequest.Errorf("the request has no URL")
	}
	request := value.Request{Method: cmp.Or(r.Method, http.MethodGet), URL: r.URL.String(), Headers: headerPairs(r.Header)}
	if data, whole, err := smallBody(r); err != nil {
		return "", err
	} else if !whole {
		request.Body = e.body(r.Body)
	} else if len(data) > 0 {
		request.Body = value.OfBytes(data)
	}
	return request.Value(), nil
}

// smallBody reads and closes a request's body if it is known to fit in one message.
func smallBody(r *http.Request) (data []byte, whole bool, err error) {
	if r.Body == nil || r.Body == http.NoBody {
		return nil, true, nil
	}
	if r.ContentLength <= 0 || r.ContentLength > 1<<20 {
		return nil, false, nil
	}
	defer r.Body.Close() //nolint:errcheck // It is only read.
	if data, err = io.ReadAll(r.Body); err != nil {
		return nil, false, BadRequest.Errorf("reading the request's body: %v", err)
	}
	return data, true, nil
}

func (e *encoder) response(r *http.Response) (value.Value, error) {
	status := cmp.Or(r.StatusCode, http.StatusOK)
	_, text, _ := strings.Cut(r.Status, " ")
	response := value.Response{Status: status, StatusText: cmp.Or(text, http.StatusText(status)), Headers: headerPairs(r.Header), Body: e.body(r.Body)}
	if r.Request != nil && r.Request.URL != nil {
		response.URL = r.Request.URL.String()
	}
	return response.Value(), nil
}

func (v Value) request() (*http.Request, error) {
	request, err := v.text.Request()
	if err != nil {
		return nil, err
	}
	r, err := http.NewRequestWithContext(context.Background(), request.Method, request.URL, nil)
	if err != nil {
		return nil, BadRequest.Errorf("the request is malformed: %v", err)
	}
	r.Header = headerOf(request.Headers)
	r.Body, r.ContentLength, err = Value{request.Body, v.client}.body()
	return r, err
}

func (v Value) response() (*http.Response, error) {
	response, err := v.text.Response()
	if err != nil {
		return nil, err
	}
	r := newResponse(response.Status, response.StatusText, headerOf(response.Headers))
	r.Body, r.ContentLength, err = Value{response.Body, v.client}.body()
	return r, err
}

func newResponse(status int, text string, header http.Header) *http.Response {
	return &http.Response{
		StatusCode: status, Status: strconv.Itoa(status) + " " + cmp.Or(text, http.StatusText(status)),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: header, ContentLength: -1,
	}
}

func headerPairs(header http.Header) [][2]string {
	pairs := make([][2]string, 0, len(header))
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, text := range header[name] {
			pairs = append(pairs, [2]string{strings.ToLower(name), text})
		}
	}
	return pairs
}

func headerOf(pairs [][2]string) http.Header {
	header := make(http.Header, len(pairs))
	for _, pair := range pairs {
		header.Add(pair[0], pair[1])
	}
	return header
}

const (
	chunkBytes = 128 << 10
	// bodyIdle is how long a body waits for a reader that has neither finished nor cancelled it.
	bodyIdle = 5 * time.Minute
)

// A servedBody streams the body of one of this program's requests or responses to a remote reader.
type servedBody struct {
	ctx    context.Context // ends when the body is closed
	close  context.CancelFunc
	idle   *time.Timer
	reader io.Reader

	mu  sync.Mutex
	err error
}

// body returns a body that streams from r, and closes r when that is over.
func (e *encoder) body(r io.ReadCloser) value.Value {
	if r == nil || r == http.NoBody {
		return ""
	}
	b := &servedBody{reader: r}
	b.ctx, b.close = context.WithCancel(context.Background())
	b.idle = time.AfterFunc(bodyIdle, b.close)
	live := e.client.exports.add(b, nil)
	context.AfterFunc(b.ctx, func() {
		live.Release()
		b.idle.Stop()
		_ = r.Close() // There is no caller to report it to.
	})
	e.bodies = append(e.bodies, b)
	return value.Live{ID: live.id}.Value()
}

func (b *servedBody) closeWith(ctx context.Context) {
	stop := context.AfterFunc(ctx, b.close)
	context.AfterFunc(b.ctx, func() { stop() })
}

// Call answers "read" with the next chunk, or null at the end, and "cancel" by discarding the rest.
func (b *servedBody) Call(ctx context.Context, call Invocation) (any, error) {
	if len(call.Path) != 1 || call.Path[0] != "read" {
		b.close()
		return Value{}, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.idle.Stop()
	defer context.AfterFunc(ctx, b.close)()
	if b.err == nil {
		var n int
		chunk := make([]byte, chunkBytes)
		n, b.err = io.ReadAtLeast(b.reader, chunk, 1)
		if n > 0 {
			b.idle.Reset(bodyIdle)
			return Value{text: value.OfBytes(chunk[:n])}, nil
		}
	}
	b.close()
	if errors.Is(b.err, io.EOF) {
		return nil, nil
	}
	return nil, b.err
}

// body returns a reader of the body of a request or a response, and its length if that is known, or -1.
func (v Value) body() (io.ReadCloser, int64, error) {
	if v.IsUndefined() || v.text == value.Null {
		return http.NoBody, 0, nil
	}
	if v.text.Kind() != value.KindLive {
		data, err := v.text.Bytes()
		return io.NopCloser(bytes.NewReader(data)), int64(len(data)), err
	}
	var source Capability
	if err := v.Decode(&source); err != nil {
		return nil, 0, err
	}
	ctx, stop := context.WithCancel(v.client.ctx)
	next := func() ([]byte, error) {
		chunk, err := source.At("read").Call(ctx)
		if err != nil {
			return nil, err
		}
		if chunk.IsUndefined() || chunk.text == value.Null {
			stop()
			return nil, io.EOF
		}
		return chunk.text.Bytes()
	}
	return &chunked.Reader{Next: next, Stop: func() {
		if ctx.Err() == nil {
			stop()
			go source.At("cancel").Call(v.client.ctx) //nolint:errcheck // A body that is gone needs no cancelling.
		}
	}}, -1, nil
}
