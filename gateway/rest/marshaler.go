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

// marshaler adapts package apijson to grpc-gateway. It has only the methods that the generated handlers call.
type marshaler struct{ runtime.Marshaler }

func (marshaler) ContentType(any) string        { return "application/json" }
func (marshaler) Marshal(m any) ([]byte, error) { return apijson.Marshal(m.(proto.Message)), nil }

// NewDecoder reads an empty body as a message with no field set.
func (marshaler) NewDecoder(r io.Reader) runtime.Decoder {
	return runtime.DecoderFunc(func(m any) error {
		if text := r.(*body).text; len(text) > 0 {
			return apijson.Unmarshal(text, m.(proto.Message))
		}
		return nil
	})
}
