package capability

import (
	"unicode/utf8"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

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
