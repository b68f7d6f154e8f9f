package outbound

import (
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

const maxEncodings = 4

func gunzip(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }

var decoders = map[string]func(io.Reader) (io.Reader, error){
	"gzip": gunzip, "x-gzip": gunzip,
	"identity": func(r io.Reader) (io.Reader, error) { return r, nil },
	"deflate":  func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) },
	"br":       func(r io.Reader) (io.Reader, error) { return brotli.NewReader(r), nil },
	"zstd": func(r io.Reader) (io.Reader, error) {
		// This one starts no goroutine, so it need not be closed. The window is that of RFC 9659.
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
	},
}

// Decode returns a response's body with its content encoding undone, and removes the headers that then no
// longer hold. If it does not know the encoding, it changes nothing and ok is false.
func Decode(response *http.Response) (body io.Reader, ok bool) {
	encodings := response.Header["Content-Encoding"]
	if len(encodings) == 0 || response.Body == http.NoBody {
		return response.Body, true
	}
	names := strings.Fields(strings.ToLower(strings.ReplaceAll(strings.Join(encodings, " "), ",", " ")))
	if len(names) > maxEncodings || slices.ContainsFunc(names, func(name string) bool { return decoders[name] == nil }) {
		return response.Body, false
	}
	body = response.Body
	for _, name := range slices.Backward(names) {
		body = &decoding{source: body, open: decoders[name]}
	}
	response.Header.Del("Content-Encoding")
	response.Header.Del("Content-Length")
	return body, true
}

// A decoding opens its decoder at the first read, so that the head of a response does not wait for its body.
type decoding struct {
	source io.Reader
	open   func(io.Reader) (io.Reader, error)
}

func (d *decoding) Read(p []byte) (int, error) {
	if d.open != nil {
		decoded, err := d.open(d.source)
		if err != nil {
			return 0, err
		}
		d.source, d.open = decoded, nil
	}
	return d.source.Read(p)
}
