package client

import (
	"cmp"
	stdjson "encoding/json"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/itx/itx/internal/wire/value"
)

// JSON is JSON text, which travels byte for byte and is never interpreted. Empty text is an absent value.
type JSON string

// Decode reads the text into the Go value at x, as encoding/json does. Empty text leaves x as it is.
func (j JSON) Decode(x any) error {
	if j == "" {
		return nil
	}
	return value.Malformed(json.Unmarshal([]byte(j), x, jsonOptions))
}

// MarshalJSON returns the text, or null if it is empty.
func (j JSON) MarshalJSON() ([]byte, error) { return []byte(cmp.Or(j, "null")), nil }

// UnmarshalJSON keeps the text.
func (j *JSON) UnmarshalJSON(text []byte) error {
	*j = JSON(text)
	return nil
}

// jsonOptions keep what Go programs know from encoding/json, except that a nil slice or map is empty, not null.
var jsonOptions = json.JoinOptions(
	value.Lenient, jsontext.PreserveRawStrings(true), json.Deterministic(true), json.MatchCaseInsensitiveNames(true),
	jsonv1.OmitEmptyWithLegacySemantics(true), jsonv1.FormatDurationAsNano(true),
)

// plainJSON returns the JSON of x, or "" for nil. Text that is already JSON is returned unchecked.
func plainJSON(x any) (string, error) {
	switch x := x.(type) {
	case nil:
		return "", nil
	case JSON:
		return string(x), nil
	case stdjson.RawMessage:
		return string(x), nil
	case Value:
		plain, err := x.JSON()
		return string(plain), err
	}
	text, err := json.Marshal(x, jsonOptions)
	if err != nil {
		return "", BadRequest.Errorf("a %T cannot be sent as JSON: %v", x, err)
	}
	return string(text), nil
}
