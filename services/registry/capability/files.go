package capability

import (
	"context"
	"unicode/utf8"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// WithOptions returns the method that takes one object, which may be left out. usage says what it takes. The
// method's result is its JSON, or undefined for nil.
func WithOptions[T any](usage string, method func(context.Context, T) (any, error)) Method {
	return func(ctx context.Context, _ Target, args []value.Value) (value.Value, error) {
		var options T
		if !Arg(args, 1).IsUndefined() {
			return "", errs.BadRequest.Errorf("%s, and no more arguments", usage)
		}
		if err := Arg(args, 0).Decode(&options); err != nil {
			return "", errs.From(err).Prefixf("%s", usage)
		}
		result, err := method(ctx, options)
		if v, ok := result.(value.Value); ok || err != nil || result == nil {
			return v, err
		}
		return value.Of(result), nil
	}
}

// Content reads the content of a file.
func Content(v value.Value) ([]byte, error) {
	if !v.IsString() && v.Kind() != value.KindBytes {
		return nil, errs.BadRequest.Errorf("a file's content must be a string or bytes; write JSON as its text")
	}
	return v.Bytes()
}

// Encoded returns the content of a file as text, or for the encoding "bytes" as those.
func Encoded(path string, content []byte, encoding string) (value.Value, error) {
	switch {
	case encoding == "bytes":
		return value.OfBytes(content), nil
	case encoding != "" && encoding != "utf8":
		return "", errs.BadRequest.Errorf(`the encoding must be "utf8" or "bytes", and not %.40q`, encoding)
	case !utf8.Valid(content):
		return "", errs.BadRequest.Errorf(`the file %q is not UTF-8 text; read it with the encoding "bytes"`, path)
	}
	return value.Of(string(content)), nil
}

// Reaches reports whether a grant reaches a context's data. A host's base need not lie under its parent's.
func Reaches(grant *itxv1.Grant, scope *itxv1.Scope) bool {
	return auth.ReachesContext(grant, scope) && streampath.Under(scope.GetBase(), auth.DataRoot(grant))
}
