package fetch

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

// requestOf reads the arguments of `fetch`: a Request or a URL, and perhaps the options that change it.
func requestOf(args []value.Value) (request value.Request, err error) {
	if input := capability.Arg(args, 0); input.IsString() {
		err = input.Decode(&request.URL)
	} else if request, err = input.Request(); err != nil {
		return request, errs.BadRequest.Errorf("fetch takes a URL or a Request, and then options")
	}
	var init struct {
		Method   string      `json:"method"`
		Headers  value.Value `json:"headers"`
		Body     value.Value `json:"body"`
		Redirect string      `json:"redirect"`
	}
	if err := cmp.Or(err, capability.Arg(args, 1).Decode(&init)); err != nil {
		return request, errs.From(err).Prefixf("fetch's options")
	}
	if !absent(init.Headers) {
		if request.Headers, err = capability.Headers(init.Headers); err != nil {
			return request, err
		}
	}
	// One spelling, so that a gate's condition sees what is sent.
	request.Method = strings.ToUpper(cmp.Or(init.Method, request.Method, http.MethodGet))
	request.Redirect = cmp.Or(init.Redirect, request.Redirect)
	for i, header := range request.Headers {
		request.Headers[i][0] = strings.ToLower(header[0])
	}
	if request.Body = cmp.Or(init.Body, request.Body); absent(request.Body) {
		request.Body = ""
	} else if kind := request.Body.Kind(); !request.Body.IsString() && kind != value.KindBytes && kind != value.KindLive {
		return request, errs.BadRequest.Errorf("a request's body must be a string or bytes; send JSON as its text")
	}
	return request, nil
}

func absent(v value.Value) bool { return v.IsUndefined() || v == value.Null }

func has(request value.Request, name string) bool {
	return slices.ContainsFunc(request.Headers, func(header [2]string) bool { return header[0] == name })
}

func streams(request value.Request) bool { return request.Body.Kind() == value.KindLive }

// wholeBody returns the body of a request, unless it has none or it streams.
func wholeBody(request value.Request) ([]byte, error) {
	if request.Body == "" || streams(request) {
		return nil, nil
	}
	return request.Body.Bytes()
}
