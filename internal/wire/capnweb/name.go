package capnweb

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

const (
	// NamesProtocol is the WebSocket subprotocol by which a client asks the door for names.
	NamesProtocol = "itx.names"
	// DepthHeader says how many calls a request from another itx is nested in. It too asks for names.
	DepthHeader = "itx-depth"

	scheme = "itx:"
)

// A Name is a path under a context or under a live value.
//
// A stub dies with its connection and must be released, so a peer that knows itx may ask for names instead.
// One travels as a URL, a type that itx's values lack: "itx:" and the name's JSON, escaped. In it, the main
// object's context is left out. The peer calls a name by starting a path on the main object with that text.
type Name struct {
	Context    string   `json:"context,omitempty"`
	Live       string   `json:"live,omitempty"`
	Path       []string `json:"path,omitempty"`
	Disposable bool     `json:"disposable,omitzero"`
}

// nameOf reads a handle or a live value.
func nameOf(v value.Value) (n Name, ok bool) {
	switch v.Kind() {
	case value.KindHandle:
		h, err := v.Handle()
		return Name{Context: h.Context, Path: h.Path, Disposable: h.Disposable}, err == nil
	case value.KindLive:
		l, err := v.Live()
		return Name{Live: l.ID, Disposable: l.Disposable}, err == nil
	}
	return n, false
}

func parseName(text string) (n Name, err error) {
	text, err = url.PathUnescape(strings.TrimPrefix(text, scheme))
	if err != nil || value.Value(text).Decode(&n) != nil {
		return n, errs.BadRequest.Errorf("an %s URL is not the name of a handle or a live value", scheme)
	}
	return n, nil
}

// String returns n as a URL.
func (n Name) String() string { return scheme + url.PathEscape(string(value.Of(n))) }

func (n Name) at(path []string) Name {
	if len(path) > 0 {
		n.Path, n.Disposable = slices.Concat(n.Path, path), false
	}
	return n
}

// Value returns the handle or the live value that n names. A handle with no context is one of main.
func (n Name) Value(main string) (value.Value, error) {
	switch {
	case n.Live == "":
		return value.Handle{Context: cmp.Or(n.Context, main), Path: n.Path, Disposable: n.Disposable}.Value(), nil
	case len(n.Path) > 0:
		return "", errs.BadRequest.Errorf("%.200q cannot be read, because a live value has only methods; call it", strings.Join(n.Path, "."))
	}
	return value.Live{ID: n.Live, Disposable: n.Disposable}.Value(), nil
}
