package client

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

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
