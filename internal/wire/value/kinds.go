package value

import (
	"slices"
	"strings"
)

// A Handle names a context and a path under it. It has no authority: whoever uses it does so under
// their own grant.
type Handle struct {
	Context string   `json:"context"`
	Path    []string `json:"path"`
	// Disposable says that leaving a `using` block calls "dispose" under the path.
	Disposable bool `json:"disposable,omitzero"`
}

// At returns the handle for a longer path.
func (h Handle) At(path ...string) Handle {
	return Handle{Context: h.Context, Path: slices.Concat(h.Path, path)}
}

// Value returns h as a tagged object.
func (h Handle) Value() Value { return tagged(KindHandle, h) }

// Handle reads a handle value.
func (v Value) Handle() (Handle, error) { return untag[Handle](v, KindHandle) }

// A Live names a function or an object of a session.
type Live struct {
	ID string `json:"id"`
	// Disposable says that leaving a `using` block calls the value's "dispose".
	Disposable bool `json:"disposable,omitzero"`
}

// Session returns the id of the session that holds l.
func (l Live) Session() string {
	session, _, _ := strings.Cut(l.ID, ".")
	return session
}

// IsLocal reports whether l has only the id that its own program gave it. The server adds the session's id
// before it passes l on.
func (l Live) IsLocal() bool { return l.ID != "" && !strings.Contains(l.ID, ".") }

// Value returns l as a tagged object.
func (l Live) Value() Value { return tagged(KindLive, l) }

// Live reads a live value.
func (v Value) Live() (Live, error) { return untag[Live](v, KindLive) }

type bytesValue struct {
	Data []byte `json:"base64"`
}

// OfBytes returns data as a tagged object.
func OfBytes(data []byte) Value { return tagged(KindBytes, bytesValue{data}) }

// Bytes reads a bytes value, or a string as UTF-8.
func (v Value) Bytes() ([]byte, error) {
	if v.IsString() {
		var text string
		err := v.Decode(&text)
		return []byte(text), err
	}
	b, err := untag[bytesValue](v, KindBytes)
	return b.Data, err
}

// A Request is an HTTP request.
type Request struct {
	Method   string      `json:"method"`
	URL      string      `json:"url"`
	Headers  [][2]string `json:"headers"`
	Redirect string      `json:"redirect,omitzero"`
	Body     Value       `json:"body,omitzero"`
}

// Value returns r as a tagged object.
func (r Request) Value() Value { return tagged(KindRequest, r) }

// Request reads a request value.
func (v Value) Request() (Request, error) { return untag[Request](v, KindRequest) }

// A Response is an HTTP response.
type Response struct {
	Status     int         `json:"status"`
	StatusText string      `json:"statusText"`
	URL        string      `json:"url,omitzero"`
	Redirected bool        `json:"redirected,omitzero"`
	Headers    [][2]string `json:"headers"`
	Body       Value       `json:"body,omitzero"`
}

// Value returns r as a tagged object.
func (r Response) Value() Value { return tagged(KindResponse, r) }

// Response reads a response value.
func (v Value) Response() (Response, error) { return untag[Response](v, KindResponse) }
