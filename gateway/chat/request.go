package chat

import (
	"cmp"
	"encoding/base64"
	"errors"
	"io"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/text/textfile"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
)

// maxBodyBytes is more than other doors take, because the AI SDK sends every earlier message again, with its files.
// Only one message is in memory at a time.
const maxBodyBytes = 256 << 20

var errTooLarge error = errs.LimitExceeded.Errorf("the request is over the limit of %d MiB for a message, or %d MiB in all; send less, and only the last message",
	limits.MessageBytes>>20, maxBodyBytes>>20)

// A boundedReader fails a read that goes past a position, which its user moves on after each message.
type boundedReader struct {
	body        io.Reader
	read, limit int64
}

func (b *boundedReader) Read(into []byte) (int, error) {
	if b.read >= b.limit {
		return 0, errTooLarge
	}
	n, err := b.body.Read(into[:min(int64(len(into)), b.limit-b.read)])
	b.read += int64(n)
	return n, err
}

// A lastOf keeps only the last element of a JSON array.
type lastOf struct {
	body *boundedReader
	last jsontext.Value
}

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (l *lastOf) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	if start, err := in.ReadToken(); err != nil || start.Kind() != '[' {
		return cmp.Or(err, errors.New("it must be an array"))
	}
	for in.PeekKind() != ']' {
		l.body.limit = min(in.InputOffset()+limits.MessageBytes, maxBodyBytes+1)
		element, err := in.ReadValue()
		if err != nil {
			return err
		}
		l.last = append(l.last[:0], element...)
	}
	_, err := in.ReadToken()
	return err
}

// readLast returns the last message of a request's body, which has `messages` or only a `message`. The others are
// the client's own copy of the history, and are not read.
func readLast(body io.Reader) (*agentsv1.SendChatRequest, error) {
	in := &boundedReader{body: textfile.NewReader(body), limit: limits.MessageBytes}
	request := struct {
		Messages lastOf         `json:"messages"`
		Message  jsontext.Value `json:"message"`
	}{Messages: lastOf{body: in}}
	lenient := jsontext.AllowInvalidUTF8(true) // A string of JavaScript's may have half of a surrogate pair.
	err := json.UnmarshalRead(in, &request, lenient)
	last := request.Message
	if last == nil {
		last = request.Messages.last
	}
	var message struct {
		ID    string   `json:"id"`
		Role  string   `json:"role"`
		Parts []uiPart `json:"parts"`
	}
	if err == nil && last != nil {
		err = json.Unmarshal(last, &message, lenient)
	}
	const form = `send { "messages": [{ "id": "1", "role": "user", "parts": [{ "type": "text", "text": "Hello" }] }] }`
	switch {
	case errors.Is(err, errTooLarge):
		return nil, errTooLarge
	case err != nil:
		return nil, errs.BadRequest.Errorf("the body cannot be read: %.200s; %s", err.Error(), form)
	case len(message.Parts) == 0:
		return nil, errs.BadRequest.Errorf("the body has no last message with parts; %s", form)
	case message.Role != "user":
		return nil, errs.BadRequest.Errorf(`the last message has the role %.40q, and a client can send only a "user" message`, message.Role)
	}
	return requestOf(message.ID, message.Parts)
}

func requestOf(id string, parts []uiPart) (*agentsv1.SendChatRequest, error) {
	request := &agentsv1.SendChatRequest{Id: id}
	var texts []string
	for i, part := range parts {
		switch {
		case part.Type == "text":
			texts = append(texts, part.Text)
		case part.Type != "file":
			return nil, errs.BadRequest.Errorf(`parts[%d] has the type %.40q, and a user's message has only "text" and "file" parts`, i, part.Type)
		case strings.HasPrefix(part.URL, fileRoute):
			request.FileIds = append(request.FileIds, strings.TrimPrefix(part.URL, fileRoute))
		default:
			mediaType, data, ok := parseDataURL(part.URL)
			if !ok {
				return nil, errs.BadRequest.Errorf("parts[%d].url must be a whole data: URL; the server does not fetch a user's links", i)
			}
			// A browser gives no type for a file whose ending it does not know.
			mediaType = cmp.Or(part.MediaType, mediaType, "application/octet-stream")
			request.Attachments = append(request.Attachments, &agentsv1.Attachment{Name: part.Filename, MediaType: mediaType, Data: data})
		}
	}
	request.Text = strings.Join(texts, "\n\n")
	return request, nil
}

// parseDataURL reads a URL of RFC 2397.
func parseDataURL(text string) (mediaType string, data []byte, ok bool) {
	text, isData := strings.CutPrefix(text, "data:")
	mediaType, text, hasData := strings.Cut(text, ",")
	mediaType, isBase64 := strings.CutSuffix(mediaType, ";base64")
	text, err := url.PathUnescape(text)
	if data = []byte(text); err == nil && isBase64 {
		data, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
	}
	return mediaType, data, isData && hasData && err == nil
}
