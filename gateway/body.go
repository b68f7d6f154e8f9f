package gateway

import (
	"context"
	"io"
	"net/http"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/protobuf/proto"

	"github.com/itx/itx/internal/text/textfile"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
)

const jsonType = "application/json"

// A body is the text of a request, which [marshaler] takes whole. As a reader it is empty.
type body struct {
	io.ReadCloser
	text []byte
}

// readBody returns the text of a request whose token is in ctx. Call done when it has been answered.
func (u *uploads) readBody(ctx context.Context, w http.ResponseWriter, r *http.Request) (_ *body, done func(), err error) {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, func() {}, errs.BadRequest.Errorf("the body has the Content-Encoding %.40q; send it uncompressed", encoding)
	}
	text, done, err := u.read(w, r, rpc.MaxMessageBytes, u.bearer(ctx))
	return &body{http.NoBody, textfile.Decode(text)}, done, err
}

// marshaler is package apijson as grpc-gateway wants it.
type marshaler struct{}

func (marshaler) ContentType(any) string        { return jsonType }
func (marshaler) Marshal(m any) ([]byte, error) { return apijson.Marshal(m.(proto.Message)), nil }

// Unmarshal takes no text for a message with no fields.
func (marshaler) Unmarshal(text []byte, m any) error {
	if len(text) == 0 {
		return nil
	}
	return apijson.Unmarshal(text, m.(proto.Message))
}

func (c marshaler) NewDecoder(r io.Reader) runtime.Decoder {
	return runtime.DecoderFunc(func(m any) error { return c.Unmarshal(r.(*body).text, m) })
}

func (marshaler) NewEncoder(w io.Writer) runtime.Encoder {
	return runtime.EncoderFunc(func(m any) error {
		_, err := w.Write(apijson.Marshal(m.(proto.Message)))
		return err
	})
}
