package attachment

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/wire/value"
)

// maxDepth is how deep in a script's result an attachment is found.
const maxDepth = 6

// Extract takes the files out of a script's result, which is plain JSON with bytes values, and leaves a note in the
// place of each. A file is { mediaType, data } with bytes, an image block of MCP, or the bare bytes of an image or a PDF.
func Extract(result value.Value) (rest value.Value, found []*agentsv1.Attachment) {
	text := string(result)
	if !strings.Contains(text, `"base64"`) && !strings.Contains(text, `"mimeType"`) {
		return result, nil
	}
	var out strings.Builder
	var copied int
	var visit func(v gjson.Result, depth int)
	visit = func(v gjson.Result, depth int) {
		if v.Type != gjson.JSON || depth > maxDepth || len(found) == MaxCount {
			return
		}
		if a := fileOf(v); a != nil {
			found = append(found, a)
			at := copied + strings.Index(text[copied:], v.Raw)
			fmt.Fprintf(&out, `%s"[attachment %d]"`, text[copied:at], len(found))
			copied = at + len(v.Raw)
			return
		}
		for _, item := range v.ForEach {
			visit(item, depth+1)
		}
	}
	visit(gjson.Parse(text), 0)
	return value.Value(out.String() + text[copied:]), found
}

func bytesOf(v gjson.Result) (data []byte, ok bool) {
	if !v.IsObject() || value.Value(v.Raw).Kind() != value.KindBytes {
		return nil, false
	}
	data, err := value.Value(v.Raw).Bytes()
	return data, err == nil
}

func fileOf(v gjson.Result) *agentsv1.Attachment {
	if !v.IsObject() {
		return nil
	}
	if data, ok := bytesOf(v); ok && IsMedia(http.DetectContentType(data)) {
		return &agentsv1.Attachment{MediaType: http.DetectContentType(data), Data: data}
	}
	mediaType := cmp.Or(v.Get("mediaType").Str, v.Get("mimeType").Str)
	if mediaType == "" {
		return nil
	}
	data, ok := bytesOf(v.Get("data"))
	if encoded := cmp.Or(v.Get("data").Str, v.Get("blob").Str); !ok && encoded != "" && IsMedia(mediaType) {
		var err error
		data, err = base64.StdEncoding.DecodeString(encoded)
		ok = err == nil
	}
	if !ok {
		return nil
	}
	return &agentsv1.Attachment{Name: v.Get("name").Str, MediaType: mediaType, Data: data}
}
