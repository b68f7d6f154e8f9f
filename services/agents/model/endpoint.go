package model

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/itx/itx/internal/wire/sse"
)

const (
	maxEventBytes = 32 << 20
	// maxErrorBytes is how much is read of the body of a refusal.
	maxErrorBytes = 64 << 10
	// drainTimeout bounds the wait for a server that keeps a stream open after its last event.
	drainTimeout = 50 * time.Millisecond
)

// ErrCutShort is the error of a stream that ended before the model had finished.
var ErrCutShort = errors.New("it ended before the reply did; the server must stream, as server-sent events")

// An Endpoint is a provider's URL that takes a POST of JSON and answers with server-sent events.
type Endpoint struct {
	baseURL, path string
	header        http.Header
	client        *http.Client
}

// NewEndpoint returns the endpoint at a relative path below a base URL. It takes over the header, and sends the
// key as a bearer token unless the key is empty. The base URL's query is kept.
func NewEndpoint(baseURL, path, key string, header http.Header) *Endpoint {
	header.Set("Accept", "application/json")
	header.Set("Content-Type", "application/json")
	header.Set("User-Agent", "itx")
	if key != "" {
		header.Set("Authorization", "Bearer "+key)
	}
	if u, err := url.Parse(baseURL); err == nil && key != "" && u.Query().Has("api-version") {
		header.Set("Api-Key", key) // Azure takes a bearer token only from its own directory.
	}
	return &Endpoint{baseURL: baseURL, path: path, header: header, client: NewClient()}
}

// NewClient returns a client for a provider. It follows no redirect, which could carry the key elsewhere.
func NewClient() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 256, 256
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// A watchedReader keeps a reply alive while anything arrives. DeepSeek sends only comments for minutes.
type watchedReader struct {
	io.Reader
	reply *Reply
}

func (w watchedReader) Read(p []byte) (int, error) {
	defer w.reply.Alive()
	return w.Reader.Read(p)
}

// Stream posts a body once, and gives read the data of each event until read reports the last one or fails.
// A status other than 200 is a [*Failure], and a stream that ends before its last event is [ErrCutShort].
func (e *Endpoint) Stream(ctx context.Context, body []byte, reply *Reply, read func(data string) (last bool, _ error)) error {
	response, err := e.post(ctx, body)
	if err != nil {
		return err
	}
	defer response.Body.Close() //nolint:errcheck // It is only read.
	if response.StatusCode != http.StatusOK {
		text := []byte(http.StatusText(response.StatusCode))
		if response.StatusCode >= http.StatusBadRequest { // A redirect's body would quote the URL.
			text, _ = io.ReadAll(io.LimitReader(response.Body, maxErrorBytes)) // The status is enough without it.
		}
		return Refused(response.StatusCode, response.Header, string(text))
	}
	reader := sse.Reader{MaxBytes: maxEventBytes}
	for data, err := range reader.Events(watchedReader{response.Body, reply}) {
		if err != nil {
			return err
		}
		last, err := read(string(data))
		if err != nil {
			return err
		}
		if last {
			drain(response.Body)
			return nil
		}
	}
	return ErrCutShort
}

func (e *Endpoint) post(ctx context.Context, body []byte) (*http.Response, error) {
	base, err := url.Parse(e.baseURL)
	if err != nil {
		return nil, err
	}
	base.Path = strings.TrimSuffix(base.Path, "/") + "/"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, base.ResolveReference(&url.URL{Path: e.path, RawQuery: base.RawQuery}).String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = e.header.Clone()
	response, err := e.client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		// Tenants see the error, and a proxy's URL may hold the operator's credentials.
		return nil, fmt.Errorf("connection to %s failed: %w", base.Host, failed.Err)
	}
	return response, err
}

// drain reads a stream past its last event, so that its connection can be used again.
func drain(body io.ReadCloser) {
	defer time.AfterFunc(drainTimeout, func() { _ = body.Close() }).Stop()
	_, _ = io.CopyN(io.Discard, body, 4<<10) // The reply is whole already.
}
