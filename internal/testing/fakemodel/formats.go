package fakemodel

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/wire/value"
)

type object = map[string]any

func encode(v any) []byte { return []byte(value.Of(v)) }

type writer struct {
	w   http.ResponseWriter
	ids *atomic.Int64
	// request is the body of the request that is being answered.
	request gjson.Result
}

// event writes a server-sent event, whose name may be empty. A client that has gone needs none.
func (out *writer) event(name string, data []byte) {
	if name != "" {
		_, _ = fmt.Fprintf(out.w, "event: %s\n", name)
	}
	_, _ = fmt.Fprintf(out.w, "data: %s\n\n", data)
	_ = http.NewResponseController(out.w).Flush()
}

// typed writes an event whose data has its name as "type".
func (out *writer) typed(name string, fields object) {
	fields["type"] = name
	out.event(name, encode(fields))
}

// broken does what a reply asks for after its text, and reports whether the stream ends there.
func (out *writer) broken(reply Reply, name string, failure object) bool {
	if reply.Before != nil {
		reply.Before()
	}
	if reply.Break == "error" {
		out.event(name, encode(failure))
	}
	return reply.Break != ""
}

// pieces cuts text into a few deltas.
func pieces(text string) (all []string) {
	runes := []rune(text)
	for piece := range slices.Chunk(runes, len(runes)/3+1) {
		all = append(all, string(piece))
	}
	return all
}

func stringsOf(list gjson.Result) (all []string) {
	for _, item := range list.Array() {
		all = append(all, item.Str)
	}
	return all
}

// sign returns a signature for what a provider wants back unchanged.
func sign(parts ...string) string {
	return fmt.Sprintf("sig_%x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))[:24]
}

// mediaOf returns the media type of a data: URL.
func mediaOf(url string) string {
	mediaType, _, _ := strings.Cut(strings.TrimPrefix(url, "data:"), ";base64,")
	return mediaType
}

// callID returns a new id for a call. That of a refused reply has a mark, so that it is known if it comes back.
func (out *writer) callID(reply Reply) string {
	if reply.Finish == Refusal || reply.Finish == Filtered {
		return fmt.Sprint(refusedCall, out.ids.Add(1))
	}
	return fmt.Sprint("call_", out.ids.Add(1))
}

const refusedCall = "refused_"
