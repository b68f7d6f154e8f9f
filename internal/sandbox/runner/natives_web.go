package runner

import (
	"bytes"
	"crypto/hmac"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nlnwa/whatwg-url/url"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/transform"

	"github.com/itx/itx/internal/sandbox/engine"
	"github.com/itx/itx/internal/sandbox/webcrypto"
)

// maxURL bounds the URL parser's work, which is outside the VM's limits.
const maxURL = 2 << 20

// webNatives returns the heavy parts of the web's globals. js/host.js documents them.
func webNatives() map[string]engine.Native {
	return map[string]engine.Native{
		"digest":     digest,
		"encodeText": func(args engine.Args) (any, error) { return []byte(wellFormed(args.Text(0))), nil },
		"decodeText": decodeText,
		"encodingName": func(args engine.Args) (any, error) {
			if encoding, err := htmlindex.Get(args.Text(0)); err == nil {
				return htmlindex.Name(encoding)
			}
			return nil, nil
		},
		"encodeLatin1": func(args engine.Args) (any, error) {
			if data, err := charmap.ISO8859_1.NewEncoder().Bytes([]byte(args.Text(0))); err == nil {
				return data, nil
			}
			return nil, nil
		},
		"decodeLatin1": func(args engine.Args) (any, error) {
			text, err := charmap.ISO8859_1.NewDecoder().Bytes(args.Bytes(0))
			return string(text), err
		},
		"parseURL": parseURL,
	}
}

// wellFormed replaces each half of a surrogate pair in the engine's text with U+FFFD.
func wellFormed(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	b := []byte(text)
	for i := 0; i+2 < len(b); i++ {
		if b[i] == 0xED && b[i+1] >= 0xA0 {
			utf8.EncodeRune(b[i:], utf8.RuneError)
		}
	}
	return string(b)
}

func digest(args engine.Args) (any, error) {
	algorithm, ok := webcrypto.Hashes[args.Text(0)]
	if !ok {
		return nil, fmt.Errorf("unknown hash %q", args.Text(0))
	}
	h := algorithm.New()
	if args.Len() > 2 {
		h = hmac.New(algorithm.New, args.Bytes(2))
	}
	h.Write(args.Bytes(1))
	return h.Sum(nil), nil
}

func decodeText(args engine.Args) (any, error) {
	name, more, fatal := args.Text(0), args.Int(2) != 0, args.Int(3) != 0
	data := args.Bytes(1)
	if name == "utf-8" && utf8.Valid(data) {
		return []any{string(data), len(data)}, nil
	}
	encoding, err := htmlindex.Get(name)
	if err != nil {
		return nil, err
	}
	text := make([]byte, 3*len(data)+utf8.UTFMax) // No encoding makes more than three bytes of one.
	written, read, err := encoding.NewDecoder().Transform(text, data, !more)
	if err != nil && !errors.Is(err, transform.ErrShortSrc) {
		return nil, err
	}
	text = text[:written]
	if fatal && bytes.ContainsRune(text, utf8.RuneError) {
		// The input may have spelled U+FFFD itself, in which case it encodes back.
		if again, err := encoding.NewEncoder().Bytes(text); err != nil || !slices.Equal(again, data[:read]) {
			return nil, fmt.Errorf("The encoded data was not valid for encoding %s", name) //nolint:staticcheck // The web's wording.
		}
	}
	return []any{string(text), read}, nil
}

var urlSetters = map[string]func(*url.Url, string){
	"protocol": (*url.Url).SetProtocol,
	"username": (*url.Url).SetUsername,
	"password": (*url.Url).SetPassword,
	"host":     (*url.Url).SetHost,
	"hostname": (*url.Url).SetHostname,
	"port":     (*url.Url).SetPort,
	"pathname": (*url.Url).SetPathname,
	"search":   (*url.Url).SetSearch,
	"hash":     (*url.Url).SetHash,
}

func parseURL(args engine.Args) (any, error) {
	input, base, part, replacement := wellFormed(args.Text(0)), wellFormed(args.Text(1)), args.Text(2), wellFormed(args.Text(3))
	if len(input)+len(base)+len(replacement) > maxURL {
		return nil, fmt.Errorf("a URL may have at most %s", Bytes(maxURL))
	}
	u, err := url.ParseRef(base, input)
	if err != nil {
		return nil, nil //nolint:nilerr // URL.canParse needs no exception.
	}
	if set := urlSetters[part]; set != nil {
		set(u, replacement)
	}
	return []any{
		u.Href(false), origin(u), u.Protocol(), u.Username(), u.Password(),
		u.Host(), u.Hostname(), u.Port(), u.Pathname(), u.Search(), u.Hash(),
	}, nil
}

func origin(u *url.Url) string {
	switch u.Scheme() {
	case "http", "https", "ws", "wss", "ftp":
		return u.Protocol() + "//" + u.Host()
	case "blob":
		if inner, err := url.Parse(u.Pathname()); err == nil && strings.HasPrefix(inner.Scheme(), "http") {
			return origin(inner)
		}
	}
	return "null"
}
