package fetch

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/chunked"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	defaultTimeout  = 5 * time.Minute
	maxHeadersBytes = 256 << 10
)

// A Request is an HTTP request as its caller wrote it, with its placeholders unresolved. It is immutable.
type Request struct {
	method, url string
	headers     [][2]string // with names in lower case
	body        []byte
	upload      io.Reader // the body instead, if it streams or is the messages of a WebSocket
	length      int64     // of the upload, if the caller gave it
	websocket   bool
	options     *egressv1.FetchOptions
	// approvedOrigin is set if the request is a redirect of one that was approved for that origin.
	approvedOrigin string
}

// approvedOriginHeader carries Request.approvedOrigin through a redirect that is returned to the caller. It can only
// cause a request to be held, so anyone may set it.
const approvedOriginHeader = "itx-approved-origin"

var upgradeHeader = [2]string{"upgrade", "websocket"}

// connectionHeaders are dropped: the transport sets its own.
var connectionHeaders = []string{"connection", "content-length", "expect", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade"}

// usualMethods are put in upper case, as fetch does with most of them.
var usualMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}

// ReadRequest reads and validates the first message of a Fetch. A streamed body is read later, as it is sent.
func ReadRequest(next func() (*egressv1.FetchRequest, error)) (*Request, error) {
	head, err := next()
	if err != nil {
		return nil, err
	}
	r := &Request{
		method: cmp.Or(head.GetMethod(), http.MethodGet), url: head.GetUrl(), body: head.GetBody(),
		headers: make([][2]string, 0, len(head.GetHeaders())),
		options: &egressv1.FetchOptions{Redirect: head.GetRedirect(), LiteralBody: head.GetLiteralBody(), TimeoutMs: head.GetTimeoutMs()},
	}
	switch upper := strings.ToUpper(r.method); {
	case slices.Contains(usualMethods, upper):
		r.method = upper
	case !httpguts.ValidHeaderFieldName(upper) || upper == "CONNECT" || upper == "TRACE" || upper == "TRACK":
		return nil, errs.BadRequest.Errorf("%q is not a method that a request may have", r.method)
	}
	size := 0
	for _, header := range head.GetHeaders() {
		name, text := strings.ToLower(header.GetName()), strings.Trim(header.GetValue(), " \t")
		size += len(name) + len(text)
		switch {
		case size > maxHeadersBytes:
			return nil, errs.LimitExceeded.Errorf("the request's headers are over the limit of %d KiB", maxHeadersBytes>>10)
		case !httpguts.ValidHeaderFieldName(name):
			return nil, errs.BadRequest.Errorf("%.100q is not a header's name", header.GetName())
		case !httpguts.ValidHeaderFieldValue(text):
			return nil, errs.BadRequest.Errorf("the header %s has a line break or another control character", name)
		case name == "content-length":
			r.length, _ = strconv.ParseInt(text, 10, 64) // With no length, an upload is sent in chunks.
		case name == approvedOriginHeader:
			r.approvedOrigin = text
		case name == "upgrade":
			r.websocket = strings.EqualFold(text, "websocket")
		case !slices.Contains(connectionHeaders, name):
			r.headers = append(r.headers, [2]string{name, text})
		}
	}
	if r.websocket && r.method != http.MethodGet {
		return nil, errs.BadRequest.Errorf("a WebSocket is opened with GET, not %s", r.method)
	}
	if head.GetMore() || r.websocket {
		r.body = nil
		r.upload, err = uploadOf(head, next, !head.GetLiteralBody() && !r.websocket)
	}
	return r, err
}

func (r *Request) methods() []string {
	headers := r.headers
	if r.websocket {
		headers = append(slices.Clip(headers), upgradeHeader)
	}
	return weburl.Methods(r.method, r.url, headers, r.body)
}

// Header returns the first value of a header, whose name is given in lower case.
func (r *Request) Header(name string) string {
	for _, header := range r.headers {
		if header[0] == name {
			return header[1]
		}
	}
	return ""
}

// Identity returns what is the same when a request is made again. Headers are left out: they may have times and nonces.
func (r *Request) Identity() []string { return []string{r.method, r.url, string(r.body)} }

// rewrite returns the parts of r with each placeholder filled. It reads the body only if told to.
func (r *Request) rewrite(inBody bool, fill placeholder.Fill) (placeholder.Request, error) {
	parts := placeholder.Request{URL: r.url, Headers: r.headers, Body: r.body}
	if inBody {
		return placeholder.Rewrite(parts, fill)
	}
	parts.Body = nil
	parts, err := placeholder.Rewrite(parts, fill)
	parts.Body = r.body
	return parts, err
}

// replayable reports whether r can be sent again after an answer. A WebSocket's messages wait for the upgrade.
func (r *Request) replayable() bool { return r.upload == nil || r.websocket }

func (r *Request) timeout() time.Duration {
	return cmp.Or(time.Duration(r.options.GetTimeoutMs())*time.Millisecond, defaultTimeout)
}

// uploadOf returns the body that a caller streams. If scanned, it fails at a placeholder, since a stream cannot be rewritten.
func uploadOf(head *egressv1.FetchRequest, next func() (*egressv1.FetchRequest, error), scanned bool) (io.Reader, error) {
	var scanner placeholder.Scanner
	var more bool
	accept := func(part *egressv1.FetchRequest) ([]byte, error) {
		more = part.GetMore()
		if scanned {
			if err := scanner.Scan(part.GetBody()); err != nil {
				return nil, errs.From(err)
			}
		}
		return part.GetBody(), nil
	}
	first, err := accept(head)
	return &chunked.Reader{Chunk: first, Next: func() ([]byte, error) {
		if !more {
			return nil, io.EOF
		}
		part, err := next()
		if errors.Is(err, io.EOF) {
			err = errs.BadRequest.Errorf(`the request's body ended after a message that said "more"`)
		}
		if err != nil {
			return nil, errs.From(err)
		}
		return accept(part)
	}}, err
}
