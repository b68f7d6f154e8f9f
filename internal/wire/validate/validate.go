// Package validate checks a request against the rules in its .proto file.
package validate

import (
	"errors"
	"strings"

	"buf.build/go/protovalidate"
	"google.golang.org/protobuf/proto"

	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
)

// Request returns a BAD_REQUEST that names the first field of a request that breaks a rule or has malformed JSON.
func Request(request proto.Message) error {
	err := protovalidate.Validate(request)
	invalid, ok := errors.AsType[*protovalidate.ValidationError](err)
	if !ok {
		if err != nil {
			return err
		}
		return apijson.Check(request)
	}
	violation := invalid.Violations[0].Proto
	message := camelCase(violation.GetMessage())
	if field := protovalidate.FieldPathString(violation.GetField()); field != "" {
		message = camelCase(field) + ": " + message
	}
	return errs.BadRequest.Errorf("%s", message)
}

// camelCase respells the names of fields in text as JSON has them.
func camelCase(text string) string {
	words := strings.Split(text, "_")
	for i, word := range words {
		if i > 0 && word != "" {
			words[i] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, "")
}
