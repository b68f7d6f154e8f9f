package rest

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
)

// fillFromQuery sets the fields of a request that the URL's query has. A parameter with no value is absent.
func (x *exchange) fillFromQuery(ctx context.Context, request proto.Message) error {
	if !utf8.ValidString(x.r.URL.Path) {
		return errs.BadRequest.Errorf("the URL's path is not valid UTF-8")
	}
	if x.r.URL.RawQuery == "" {
		return nil
	}
	query, err := url.ParseQuery(x.r.URL.RawQuery)
	if err != nil {
		return errs.BadRequest.Errorf("the URL's query is malformed: %v", err)
	}
	var fields []*apijson.Field
	if pattern, _ := runtime.HTTPPathPattern(ctx); x.r.Method == http.MethodGet || x.r.Method == http.MethodDelete {
		fields = apijson.ShapeOf(request.ProtoReflect().Descriptor()).Outside(pattern)
	}
	for key, values := range query {
		i := slices.IndexFunc(fields, func(f *apijson.Field) bool { return key == f.JSONName() || key == string(f.Name()) })
		if i < 0 {
			return unknownParameter(key, fields)
		}
		if err := setParameter(request, fields[i], slices.DeleteFunc(values, func(v string) bool { return v == "" })); err != nil {
			return err
		}
	}
	return nil
}

func setParameter(request proto.Message, field *apijson.Field, values []string) error {
	if len(values) > 1 && !field.IsList() {
		return errs.BadRequest.Errorf("the query parameter %q is given more than once", field.JSONName())
	}
	for _, text := range values {
		if utf8.ValidString(text) && runtime.PopulateFieldFromPath(request, string(field.Name()), text) == nil {
			continue
		}
		want := "a whole number that fits in " + field.Kind().String()
		switch field.Kind() {
		case protoreflect.BoolKind:
			want = "true or false"
		case protoreflect.StringKind:
			want = "text in UTF-8"
		}
		return errs.BadRequest.Errorf("the query parameter %q must be %s, not %.40q", field.JSONName(), want, text)
	}
	return nil
}

func unknownParameter(key string, fields []*apijson.Field) error {
	if len(fields) == 0 {
		return errs.BadRequest.Errorf("unknown query parameter %.80q; this route takes none", key)
	}
	var names []string
	for _, f := range fields {
		names = append(names, f.JSONName())
	}
	return errs.BadRequest.Errorf("unknown query parameter %.80q; this route takes %s", key, strings.Join(names, ", "))
}
