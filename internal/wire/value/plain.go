package value

import (
	"cmp"
	"math/big"
	"strings"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/jsonscan"
)

// Escape returns the Value that stands for plain JSON, such as an event's payload. JSON that has no
// "$itx" key stands for itself.
func Escape(plain Value) Value {
	if spans, err := plain.taggedSpans(); err == nil && len(spans) == 0 {
		return plain
	}
	return `{"$itx":"json","value":` + plain + `}`
}

// Plain returns v as plain JSON, undoing escapes. As in JSON.stringify, a date becomes its string and
// undefined becomes null. A bigint becomes its exact number. A live value is an error. Other tagged
// objects keep their text, which is then ordinary data.
func (v Value) Plain() (Value, error) {
	return v.replaceTagged(func(kind Kind, tag Value) (Value, error) {
		switch kind {
		case KindUndefined, KindNumber:
			return Null, nil
		case KindJSON, KindDate:
			inner, err := untag[wrapped[Value]](tag, kind)
			return cmp.Or(inner.Value, Null), err
		case KindBigInt:
			return tag.digits()
		case KindObject:
			return tag.plainObject()
		case KindLive:
			return "", errs.BadRequest.Errorf("a function cannot be stored as data; pass what it returns")
		}
		return tag, nil
	})
}

// wrapped is a tagged object whose one member is "value".
type wrapped[T any] struct {
	Value T `json:"value"`
}

const maxBigIntDigits = 4096

// IsLongInteger reports whether a JSON number is an integer past 2^53, which JavaScript is given as a bigint.
func IsLongInteger(number string) bool {
	const limit = "9007199254740992"
	digits := strings.TrimPrefix(number, "-")
	long := len(digits) > len(limit) || len(digits) == len(limit) && digits > limit
	return long && len(digits) <= maxBigIntDigits && !strings.ContainsAny(digits, ".eE")
}

func (v Value) digits() (Value, error) {
	bigint, err := untag[wrapped[string]](v, KindBigInt)
	if err != nil {
		return "", err
	}
	if len(bigint.Value) <= maxBigIntDigits {
		if n, ok := new(big.Int).SetString(bigint.Value, 10); ok {
			return Value(n.String()), nil
		}
	}
	return "", errs.BadRequest.Errorf("a bigint's value must be a whole number of at most %d digits", maxBigIntDigits)
}

func (v Value) plainObject() (Value, error) {
	entries, _ := v.member("entries")
	if entries.text().Kind() != '[' {
		return "", errs.BadRequest.Errorf("the entries of an object value must be an array")
	}
	var members []string
	for entry := range jsonscan.Items(string(entries)) {
		var pair []Value
		for part := range jsonscan.Items(entry) {
			pair = append(pair, Value(part))
			if len(pair) > 2 {
				break
			}
		}
		if len(pair) != 2 || !pair[0].IsString() {
			return "", errs.BadRequest.Errorf("the entries of an object value must be pairs, and their keys must be strings")
		}
		member, err := pair[1].Plain()
		if err != nil {
			return "", err
		}
		members = append(members, string(pair[0]+":"+member))
	}
	return Value("{" + strings.Join(members, ",") + "}"), nil
}
