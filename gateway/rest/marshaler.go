package rest

import (
	"io"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/protobuf/proto"

	"github.com/itx/itx/internal/wire/apijson"
)

// A body hands the text of a request to [marshaler] with no copy. As a reader it is empty.
type body struct {
	io.ReadCloser
	text []byte
}

// marshaler adapts package apijson to grpc-gateway.
type marshaler struct{}

func (marshaler) ContentType(any) string        { return "application/json" }
func (marshaler) Marshal(m any) ([]byte, error) { return apijson.Marshal(m.(proto.Message)), nil }

// Unmarshal reads an empty body as a message with no field set.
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
