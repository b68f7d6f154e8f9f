package capnweb

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/idna"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
)

// These headers carry what the constructors of Request and Response do not take.
const (
	// upgradeHeader marks a POST that stands for the GET that opens a WebSocket, which has a body, and a 200
	// that stands for its 101.
	upgradeHeader = "itx-upgrade"
	// urlHeader has a response's URL, and redirectedHeader says that it is not the request's. They come with names.
	urlHeader        = "itx-url"
	redirectedHeader = "itx-redirected"
	// wholeHeader says that the sender has all of a request's body, so that its end is worth waiting for.
	wholeHeader = "itx-whole"
)

// The npm package streams every body. One that ends within these times is passed on whole, which lets a
// request have a length, follow a redirect and name a secret.
const (
	requestWait  = 500 * time.Millisecond
	responseWait = 50 * time.Millisecond
)

// take removes a header, and returns its value.
func take(headers *[][2]string, name string) (text string) {
	*headers = slices.DeleteFunc(slices.Clone(*headers), func(header [2]string) bool {
		named := strings.EqualFold(header[0], name)
		if named {
			text = header[1]
		}
		return named
	})
	return text
}

func (d *decoder) request() {
	r := value.Request{Method: http.MethodGet, URL: d.text()}
	var body expression
	d.expect('{')
	for d.more() {
		switch d.text() {
		case "method":
			r.Method = d.text()
		case "redirect":
			r.Redirect = d.text()
		case "headers":
			d.into(&r.Headers)
		case "body":
			body = d.apart(d.expression)
		default:
			d.raw()
		}
	}
	d.expect('}')
	timeout := requestWait
	if take(&r.Headers, wholeHeader) != "" {
		timeout = idleTime
	}
	if protocol := take(&r.Headers, upgradeHeader); protocol != "" {
		r.Method, r.Headers, timeout = http.MethodGet, append(r.Headers, [2]string{"upgrade", protocol}), 0
	}
	d.withBody(body, timeout, func(body value.Value) value.Value {
		r := r
		r.Body = body
		return r.Value()
	})
}

func (d *decoder) response() {
	body := d.apart(d.expression)
	r := value.Response{Status: http.StatusOK}
	d.into(&r)
	r.URL, r.Redirected = take(&r.Headers, urlHeader), take(&r.Headers, redirectedHeader) != ""
	timeout := responseWait
	if take(&r.Headers, upgradeHeader) != "" {
		r.Status, timeout = http.StatusSwitchingProtocols, 0
	}
	d.withBody(body, timeout, func(body value.Value) value.Value {
		r := r
		r.Body = body
		return r.Value()
	})
}

func (d *decoder) withBody(x expression, timeout time.Duration, build func(body value.Value) value.Value) {
	d.addHole(func(in *scope) (value.Value, error) {
		body, err := x.evaluate(in)
		if err != nil || !hasBody(body) {
			return build(""), err
		}
		if p := d.pipeOf(body); p != nil {
			if data, whole := p.gather(in.ctx, timeout, gatherBytes); whole {
				body = value.OfBody(data)
			}
		} else if !body.IsString() && body.Kind() != value.KindBytes {
			return "", errs.BadRequest.Errorf("a body must be a string, bytes or a stream")
		}
		return build(body), nil
	})
}

// blob reads a Blob as its bytes.
func (d *decoder) blob() {
	d.text()
	content := d.apart(d.expression)
	d.addHole(func(in *scope) (value.Value, error) {
		stream, err := content.evaluate(in)
		if p := d.pipeOf(stream); p != nil {
			if data, whole := p.gather(in.ctx, idleTime, limits.WholeBodyBytes); whole {
				return value.OfBytes(data), nil
			}
		}
		return "", cmp.Or(err, error(errs.LimitExceeded.Errorf("a Blob was cut short or is over %d MiB; send it as the body of a Request", limits.WholeBodyBytes>>20)))
	})
}

func (w *encoder) request(tag value.Value) {
	r, err := tag.Request()
	w.fail(err)
	r.Method = cmp.Or(r.Method, http.MethodGet)
	if protocol := take(&r.Headers, "upgrade"); protocol != "" {
		r.Method, r.Headers = http.MethodPost, append(r.Headers, [2]string{upgradeHeader, protocol})
	}
	switch method := strings.ToUpper(r.Method); {
	case !isURL(r.URL):
		w.fail(errs.BadRequest.Errorf("a request's URL must be absolute, well-formed and without a password"))
	case !httpguts.ValidHeaderFieldName(method) || method == "CONNECT" || method == "TRACE" || method == "TRACK":
		w.fail(errs.BadRequest.Errorf("%.40q is not a method that a request may have", r.Method))
	case hasBody(r.Body) && (method == http.MethodGet || method == http.MethodHead):
		w.fail(errs.BadRequest.Errorf("a %s request cannot have a body", method))
	case !slices.Contains([]string{"", "follow", "manual", "error"}, r.Redirect):
		w.fail(errs.BadRequest.Errorf(`a request's redirect must be "follow", "manual" or "error"`))
	}
	w.out = fmt.Appendf(w.out, `["request",%s,{"method":%s,"redirect":%s,"headers":%s`,
		value.Of(r.URL), value.Of(r.Method), value.Of(cmp.Or(r.Redirect, "follow")), w.headers(r.Headers))
	if hasBody(r.Body) {
		w.out = append(w.out, `,"duplex":"half","body":`...)
		w.body(r.Body)
	}
	w.out = append(w.out, "}]"...)
}

func (w *encoder) response(tag value.Value) {
	r, err := tag.Response()
	w.fail(err)
	// An outside server must not set itx's own headers.
	for _, own := range []string{upgradeHeader, urlHeader, redirectedHeader} {
		take(&r.Headers, own)
	}
	if r.Status == http.StatusSwitchingProtocols {
		r.Status, r.Headers = http.StatusOK, append(r.Headers, [2]string{upgradeHeader, "websocket"})
	}
	if r.Status < 200 || r.Status > 599 {
		w.fail(errs.CapabilityError.Errorf("a Response cannot have the status %d", r.Status))
	}
	if w.session.config.SendNames && r.URL != "" {
		r.Headers = append(r.Headers, [2]string{urlHeader, r.URL})
		if r.Redirected {
			r.Headers = append(r.Headers, [2]string{redirectedHeader, "1"})
		}
	}
	if !httpguts.ValidHeaderFieldValue(r.StatusText) {
		r.StatusText = ""
	}
	w.out = append(w.out, `["response",`...)
	if hasBody(r.Body) && r.Status != http.StatusNoContent && r.Status != http.StatusResetContent && r.Status != http.StatusNotModified {
		w.body(r.Body)
	} else {
		w.out = append(w.out, value.Null...)
	}
	w.out = fmt.Appendf(w.out, `,{"status":%d,"statusText":%s,"headers":%s}]`, r.Status, value.Of(byteString(r.StatusText)), w.headers(r.Headers))
}

func hasBody(body value.Value) bool { return !body.IsUndefined() && body != value.Null }

// isURL reports whether a Request can have a URL. Of what follows the host, JavaScript takes anything.
func isURL(text string) bool {
	scheme, rest, _ := strings.Cut(text, "://")
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		rest = rest[:end]
	}
	u, err := url.Parse(scheme + "://" + rest)
	if err != nil || u.User != nil {
		return false
	}
	if _, err := strconv.ParseUint(cmp.Or(u.Port(), "0"), 10, 16); err != nil {
		return false
	}
	if address, err := netip.ParseAddr(u.Hostname()); err == nil {
		return address.Zone() == ""
	}
	host, err := hosts.ToASCII(u.Hostname())
	return err == nil && domain.MatchString(host)
}

var (
	hosts = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))
	// domain leaves out a name whose last label is a number, which JavaScript would read as an address.
	domain = regexp.MustCompile(`^([\w-]+\.)*[A-Za-z_][\w-]*\.?$`)
)

func (w *encoder) headers(headers [][2]string) value.Value {
	pairs := make([][2]string, len(headers))
	for i, header := range headers {
		if !httpguts.ValidHeaderFieldName(header[0]) || !httpguts.ValidHeaderFieldValue(header[1]) {
			w.fail(errs.BadRequest.Errorf("the header %.100q has a character that no header can have", header[0]))
		}
		pairs[i] = [2]string{header[0], byteString(header[1])}
	}
	return value.Of(pairs)
}

// byteString returns text as Headers takes it: as it is if all is Latin-1, and else a character for each byte.
func byteString(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r > 0xFF }) {
		return text
	}
	characters := make([]rune, len(text))
	for i := range len(text) {
		characters[i] = rune(text[i])
	}
	return string(characters)
}

// body writes a whole body as bytes, since a string would be given a content type.
func (w *encoder) body(body value.Value) {
	if w.depth+1 >= limits.CapnWebDepth {
		w.fail(errTooDeep)
	}
	if w.err != nil {
		return
	}
	switch source, _ := nameOf(body); {
	case source.Live == "":
		w.bytes(body.Bytes())
	case w.session.config.Batch:
		w.bytes(bodySource{w.session, source}.readAll(w.ctx))
	default:
		w.openPump(bodySource{w.session, source})
	}
}
