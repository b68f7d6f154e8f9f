package openapi

import (
	"bytes"
	"io"
	"mime"
	"net/http"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/text/textfile"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capabilities/upstream"
)

// How much of a response's body an error has: in its message, and in its details.
const quotedBytes, detailBytes = 500, 4 << 10

// resultOf returns the decoded body of a response, or if whole is set, the response whatever its status.
func resultOf(name string, response value.Response, body io.ReadCloser, whole bool) (value.Value, error) {
	content, err := upstream.ReadAll(body, limits.MountReplyBytes)
	if err != nil {
		return "", errs.From(err).Prefixf("%s", name).With("status", response.Status)
	}
	if whole {
		// The caller does not get the URL, which may hold the mount's key.
		response.URL, response.Body = "", ""
		if len(content) > 0 {
			response.Body = value.OfBody(content)
		}
		return response.Value(), nil
	}
	decoded, isJSON := decodeBody(upstream.Header(response.Headers, "content-type"), content)
	if response.Status < http.StatusBadRequest {
		if isJSON {
			return value.Escape(decoded), nil
		}
		return decoded, nil
	}
	failure := errs.CapabilityError.Errorf("%s answered with the status %d: %s", name, response.Status, naming.Clip(string(content), quotedBytes)).With("status", response.Status)
	if len(decoded) > detailBytes || !isJSON {
		decoded = value.Of(naming.Clip(string(content), detailBytes))
	}
	if after := upstream.Header(response.Headers, "retry-after"); after != "" {
		failure = failure.With("retryAfter", naming.Clip(after, 100))
	}
	return "", failure.With("body", decoded)
}

// decodeBody returns a body as plain JSON, or else as undefined, a string or bytes.
func decodeBody(contentType string, content []byte) (_ value.Value, plain bool) {
	if len(content) == 0 {
		return "", false
	}
	if contentType != "" && !isText(contentType) {
		return value.OfBytes(content), false
	}
	text := textfile.Decode(content)
	if _, parameters, _ := mime.ParseMediaType(contentType); !utf8.Valid(text) { // With no charset, it is bytes.
		charset, err := htmlindex.Get(parameters["charset"])
		if err == nil {
			text, err = charset.NewDecoder().Bytes(text)
		}
		if err != nil {
			return value.OfBytes(content), false
		}
	}
	if json := value.Value(bytes.TrimSpace(text)); (contentType == "" || isJSON(contentType)) && json.Check() == nil {
		return json, true
	}
	return value.Of(string(text)), false
}
