package placeholder

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/itx/itx/internal/wire/value"
)

// A Request has the parts of an HTTP request that may hold placeholders. Leave out a part that is
// only data.
type Request struct {
	URL     string
	Headers [][2]string
	Body    []byte
}

// Rewrite returns r with each placeholder replaced by what fill returns, escaped for its place: a header,
// the credentials of Basic auth, the URL's path or query, a string of a JSON body, or a form. All else stays
// byte for byte, as does a placeholder for which fill returns [Placeholder.String]. It does not change r.
//
// A placeholder anywhere else is an error. The body of a request that has a [SignWebhook] header is
// data, and is not read.
func Rewrite(r Request, fill Fill) (Request, error) {
	signed := false
	at := func(place string) Fill {
		return func(p Placeholder) (string, error) {
			p.Place = place
			if p.Function == SignWebhook {
				signed = true
				if place != Headers {
					return "", refuse("%s can stand only in a header", SignWebhook)
				}
			}
			return fill(p)
		}
	}
	var err error
	if r.URL, err = inURL(r.URL, at(Path), at(Query)); err != nil {
		return Request{}, err
	}
	r.Headers = slices.Clone(r.Headers)
	var contentType string
	for i, header := range r.Headers {
		if strings.EqualFold(header[0], "content-type") {
			contentType = header[1]
		}
		if r.Headers[i][1], err = inHeader(header[1], at(Headers)); err != nil {
			return Request{}, err
		}
	}
	if !signed && len(r.Body) > 0 {
		if r.Body, err = inBody(r.Body, contentType, at(Body)); err != nil {
			return Request{}, err
		}
	}
	return r, nil
}

// IsSigned reports whether a request with these headers is a signed webhook, whose body is data.
func IsSigned(headers [][2]string) bool {
	return slices.ContainsFunc(headers, func(h [2]string) bool { return strings.Contains(h[1], SignWebhook+"(") })
}

func inHeader(text string, fill Fill) (string, error) {
	if scheme, encoded, _ := strings.Cut(strings.TrimSpace(text), " "); strings.EqualFold(scheme, "Basic") {
		credentials, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(encoded), "="))
		if err == nil && indexOf(string(credentials)) >= 0 {
			filled, err := Replace(string(credentials), fill)
			if filled == string(credentials) {
				return text, err
			}
			return scheme + " " + base64.StdEncoding.EncodeToString([]byte(filled)), err
		}
	}
	return Replace(text, fill)
}

func inURL(text string, inPath, inQuery Fill) (string, error) {
	if !strings.ContainsAny(text, "%(") {
		return text, nil
	}
	text, fragment, hasFragment := strings.Cut(text, "#")
	text, query, hasQuery := strings.Cut(text, "?")
	pathStart := 0
	if scheme, rest, ok := strings.Cut(text, "://"); ok {
		authority, _, _ := strings.Cut(rest, "/")
		pathStart = len(scheme) + len("://") + len(authority)
	}
	if decoded, _ := unescape(text[:pathStart]+" "+fragment, false); indexOf(decoded) >= 0 {
		return "", refuse("a secret cannot go in a URL's host, user or fragment; for a password, use Basic auth in the Authorization header")
	}
	path, err := inEscaped(text[pathStart:], false, inPath)
	if err != nil {
		return "", err
	}
	text = text[:pathStart] + path
	if hasQuery {
		query, err = inEscaped(query, true, inQuery)
		text += "?" + query
	}
	if hasFragment {
		text += "#" + fragment
	}
	return text, err
}

// unescape undoes percent-encoding. It also returns where each byte of the result, and its end, lie in text.
func unescape(text string, form bool) (string, []int32) {
	decoded, from := make([]byte, 0, len(text)), make([]int32, 0, len(text)+1)
	for i := 0; i < len(text); i++ {
		from = append(from, int32(i)) //nolint:gosec // A message has at most 32 MiB.
		c := text[i]
		if c == '+' && form {
			c = ' '
		} else if c == '%' && i+2 < len(text) {
			if n, err := strconv.ParseUint(text[i+1:i+3], 16, 8); err == nil {
				c, i = byte(n), i+2
			}
		}
		decoded = append(decoded, c)
	}
	return string(decoded), append(from, int32(len(text))) //nolint:gosec // As above.
}

// inEscaped replaces the placeholders of a path, or of a query or form, however much of each is percent-encoded.
func inEscaped(text string, form bool, fill Fill) (string, error) {
	if !strings.Contains(text, "(") && !strings.Contains(text, "%28") {
		return text, nil
	}
	decoded, from := unescape(text, form)
	var out strings.Builder
	var done int32
	err := each(decoded, func(p Placeholder, start int) error {
		if before := text[:from[start]]; strings.Contains(before[max(len(before)-2, 0):], "%") {
			// The server would decode the secret's first characters, and could echo the rest unrecognised.
			return refuse(`a placeholder follows a "%%" that is not a whole escape; write the sign itself as %%25`)
		}
		filled, err := fill(p)
		if err != nil || filled == p.text {
			return err
		}
		out.WriteString(text[done:from[start]])
		if form {
			out.WriteString(strings.ReplaceAll(url.QueryEscape(filled), "+", "%20"))
		} else {
			out.WriteString(url.PathEscape(filled))
		}
		done = from[start+len(p.text)]
		return nil
	})
	return out.String() + text[done:], err
}

func inBody(body []byte, contentType string, fill Fill) ([]byte, error) {
	mediaType, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	mediaType = strings.TrimSpace(mediaType)
	if mediaType == "application/x-www-form-urlencoded" {
		return inForm(body, fill)
	}
	if mediaType == "application/json" || strings.HasSuffix(mediaType, "+json") {
		return inJSON(body, fill)
	}
	if Appears(body) {
		return nil, refuse("a secret can go only in a body whose content-type is application/json or application/x-www-form-urlencoded, and this one's is %.80q", mediaType)
	}
	return body, nil
}

func inForm(body []byte, fill Fill) ([]byte, error) {
	if !bytes.Contains(body, []byte("(")) && !bytes.Contains(body, []byte("%28")) {
		return body, nil
	}
	pairs := strings.Split(string(body), "&")
	for i, pair := range pairs {
		if decoded, _ := unescape(pair, true); namesSecret([]byte(decoded)) {
			var err error
			if pairs[i], err = inEscaped(pair, true, fill); err != nil {
				return nil, err
			}
		}
	}
	return []byte(strings.Join(pairs, "&")), nil
}

// inJSON replaces the placeholders in the strings of a JSON text.
func inJSON(body []byte, fill Fill) ([]byte, error) {
	if !bytes.Contains(body, []byte(GetSecret)) && !bytes.Contains(body, []byte(`\u00`)) {
		return body, nil
	}
	var out, text []byte
	done := 0
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(body), value.Lenient); ; {
		var quoted jsontext.Value
		var err error
		if decoder.PeekKind() == '"' {
			quoted, err = decoder.ReadValue()
		} else {
			_, err = decoder.ReadToken()
		}
		if err != nil {
			if !errors.Is(err, io.EOF) && (done > 0 || Appears(body)) {
				return nil, refuse("the body has a placeholder and is not valid JSON; write the placeholder inside a string, as JSON.stringify does")
			}
			return append(out, body[done:]...), nil
		}
		if quoted == nil {
			continue
		}
		text, _ = jsontext.AppendUnquote(text[:0], quoted) // It reports, and replaces, invalid UTF-8.
		if !namesSecret(text) {
			continue
		}
		filled, err := Replace(string(text), fill)
		if err != nil {
			return nil, err
		}
		if end := int(decoder.InputOffset()); filled != string(text) {
			out, _ = jsontext.AppendQuote(append(out, body[done:end-len(quoted)]...), filled)
			done = end
		}
	}
}

// RewriteMessage is [Rewrite] for one message of a WebSocket, whose place is [Body]. A message that is not JSON is plain text.
func RewriteMessage(message []byte, fill Fill) ([]byte, error) {
	if !Appears(message) {
		return message, nil
	}
	inMessage := func(p Placeholder) (string, error) {
		if p.Place = Body; p.Function != GetSecret {
			return "", refuse("%s can stand only in a header", p.Function)
		}
		return fill(p)
	}
	if value.Value(message).Check() == nil {
		return inJSON(message, inMessage)
	}
	text, err := Replace(string(message), inMessage)
	return []byte(text), err
}
