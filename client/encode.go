package client

import (
	"context"
	"errors"
	"math"
	"math/big"
	"net/http"
	"reflect"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/proto"

	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// An encoder turns Go values into the arguments or the result of one call.
type encoder struct {
	client  *Client
	options json.Options
	exported
	tagged bool // the value that is being encoded has more than plain JSON
}

// exported has the functions and the bodies that an encoder made callable by others.
type exported struct {
	functions []*Live
	bodies    []*servedBody
}

func newEncoder(c *Client) *encoder {
	e := &encoder{client: c}
	e.options = json.JoinOptions(jsonOptions, json.WithMarshalers(json.MarshalToFunc(e.marshal)))
	return e
}

// encode returns the text of each of xs. On an error, it releases all that it exported.
func (c *Client) encode(xs ...any) ([]value.Value, exported, error) {
	e := c.encoders.Get().(*encoder)
	defer c.encoders.Put(e)
	e.exported = exported{}
	values := make([]value.Value, len(xs))
	for i, x := range xs {
		var err error
		values[i], err = e.encode(x)
		if err != nil {
			e.discard()
			return nil, exported{}, err
		}
	}
	return values, e.exported, nil
}

func (e exported) releaseFunctions() {
	for _, function := range e.functions {
		function.Release()
	}
}

func (e exported) discard() {
	e.releaseFunctions()
	for _, body := range e.bodies {
		body.close()
	}
}

// discardWhenDone releases the functions and closes the bodies when ctx ends.
func (e exported) discardWhenDone(ctx context.Context) {
	if len(e.functions) > 0 {
		context.AfterFunc(ctx, e.releaseFunctions)
	}
	for _, body := range e.bodies {
		body.closeWith(ctx)
	}
}

func (e *encoder) encode(x any) (value.Value, error) {
	switch x := x.(type) {
	case Value:
		return x.text, nil
	case JSON:
		if x == "" {
			return "", nil
		}
		return value.Escape(value.Value(x)), value.Value(x).Check()
	}
	e.tagged = false
	text, err := json.Marshal(x, e.options)
	if failure, ok := errors.AsType[*Error](err); ok {
		return "", failure
	} else if err != nil {
		return "", BadRequest.Errorf("a %T cannot be sent: %v", x, err)
	}
	if !e.tagged {
		return value.Escape(value.Value(text)), nil
	}
	return value.Value(text), nil
}

// marshal writes the types that JSON lacks. It is given a pointer to every value at any depth.
func (e *encoder) marshal(to *jsontext.Encoder, pointer any) error {
	if within, n := to.StackIndex(to.StackDepth()); within == '{' && n%2 == 0 {
		return errors.ErrUnsupported // A map's key.
	}
	text, err := e.special(pointer)
	if err != nil {
		return err
	}
	e.tagged = true
	raw, _ := text.MarshalJSON() // It never fails.
	return to.WriteValue(raw)
}

// special returns the text of the value at pointer, or [errors.ErrUnsupported] if it is ordinary JSON.
func (e *encoder) special(pointer any) (value.Value, error) {
	switch x := pointer.(type) {
	case *Value:
		return x.text, nil
	case *Handle:
		return x.At().value(), nil
	case *Capability:
		if x.live != "" && len(x.path) > 0 {
			// A member of a live value has no name of its own, so calls to it pass through this client.
			return e.function(reflect.ValueOf(HandlerFunc(x.Forward)))
		}
		return x.value(), nil
	case *Live:
		return value.Live{ID: x.id}.Value(), nil
	case *[]byte:
		return value.OfBytes(*x), nil
	case *time.Time:
		return scalar(value.KindDate, x.UTC().Format(apijson.TimeFormat)), nil
	case *big.Int:
		return scalar(value.KindBigInt, x.String()), nil
	case *float64:
		return nonFinite(*x)
	case *http.Request:
		return e.request(x)
	case *http.Response:
		return e.response(x)
	case error:
		return errorValue(x), nil
	case proto.Message:
		return value.Value(apijson.Codec{Values: true}.Append(nil, x)), nil
	case json.Marshaler, json.MarshalerTo:
		plain, err := plainJSON(x)
		return value.Escape(value.Value(plain)), err
	}
	switch v := reflect.ValueOf(pointer).Elem(); v.Kind() {
	case reflect.Func:
		return e.function(v)
	case reflect.Map:
		if key := v.Type().Key(); key.Kind() == reflect.String && v.MapIndex(reflect.ValueOf(tagKey).Convert(key)).IsValid() {
			return e.escapedMap(v)
		}
	}
	return "", errors.ErrUnsupported
}

const tagKey = "$itx"

// A tag is a tagged object of a kind that has no type in package value.
type tag struct {
	Kind    value.Kind                `json:"$itx"`
	Value   value.Value               `json:"value,omitzero"`
	Entries [][2]value.Value          `json:"entries,omitzero"`
	Name    string                    `json:"name,omitzero"`
	Message string                    `json:"message,omitzero"`
	Code    Code                      `json:"code,omitzero"`
	Details map[string]jsontext.Value `json:"details,omitzero"`
}

func scalar(kind value.Kind, text string) value.Value {
	return value.Of(tag{Kind: kind, Value: value.Of(text)})
}

func nonFinite(f float64) (value.Value, error) {
	switch {
	case math.IsNaN(f):
		return scalar(value.KindNumber, "NaN"), nil
	case math.IsInf(f, 1):
		return scalar(value.KindNumber, "Infinity"), nil
	case math.IsInf(f, -1):
		return scalar(value.KindNumber, "-Infinity"), nil
	}
	return "", errors.ErrUnsupported
}

func errorValue(err error) value.Value {
	t := tag{Kind: value.KindError, Name: "Error", Message: err.Error()}
	if e, ok := errors.AsType[*errs.Error](err); ok {
		t.Code, t.Details = e.Code, e.Details
	}
	return value.Of(t)
}

func (e *encoder) function(v reflect.Value) (value.Value, error) {
	if v.IsNil() {
		return value.Null, nil
	}
	handler, err := handlerOfFunc(v)
	if err != nil {
		return "", err
	}
	live := e.client.exports.add(handler, nil)
	e.functions = append(e.functions, live)
	return value.Live{ID: live.id}.Value(), nil
}

// escapedMap returns a map that has the tag key as data.
func (e *encoder) escapedMap(v reflect.Value) (value.Value, error) {
	t := tag{Kind: value.KindObject}
	for key, member := range v.Seq2() {
		text, err := e.encode(member.Interface())
		if err != nil {
			return "", err
		}
		t.Entries = append(t.Entries, [2]value.Value{value.Of(key.String()), text})
	}
	return value.Of(t), nil
}
