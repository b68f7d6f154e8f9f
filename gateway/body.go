package gateway

import (
	"io"
	"net/http"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/protobuf/proto"

	"github.com/itx/itx/internal/apijson"
	"github.com/itx/itx/internal/errs"
	"github.com/itx/itx/internal/rpc"
	"github.com/itx/itx/internal/textfile"
)

const jsonType = "application/json"

// A body is the text of a request, which [marshaler] takes whole. As a reader it is empty.
type body struct {
	io.ReadCloser
	text []byte
}

func readBody(r *http.Request) (*body, error) {
	if r.ContentLength > rpc.MaxMessageBytes {
		return nil, rpc.ErrTooLarge
	}
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, errs.BadRequest.Errorf("the body has the Content-Encoding %.40q; send it uncompressed", encoding)
	}
	var text []byte
	var err error
	// Memory is set aside on the client's word only for a small body.
	if r.ContentLength >= 0 && r.ContentLength <= 64<<10 {
		text = make([]byte, r.ContentLength)
		_, err = io.ReadFull(r.Body, text)
	} else if text, err = io.ReadAll(io.LimitReader(r.Body, rpc.MaxMessageBytes+1)); len(text) > rpc.MaxMessageBytes {
		return nil, rpc.ErrTooLarge
	}
	if err != nil {
		return nil, errs.BadRequest.Errorf("the request's body was cut short; send it again")
	}
	return &body{http.NoBody, textfile.Decode(text)}, nil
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
