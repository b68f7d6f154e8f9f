package answer

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/errs"
)

func TestAReplyIsHeldToTheWholeSchema(t *testing.T) {
	const schema = `{"type":"object","required":["n"],"additionalProperties":false,"properties":{
		"n":{"type":"integer","exclusiveMinimum":0},"tags":{"uniqueItems":true},"to":{"format":"email"},"x":{"oneOf":[{"type":"number"},{"type":"integer"}]}}}`
	for reply, fault := range map[string]string{
		`{"n":12345678901234567890}`:                "",
		"Here it is:\n```json\n{\"n\": 1}\n```\nOK": "",
		`{"n":0}`:              "/n",
		`{"n":1,"tags":[1,1]}`: "/tags",
		`{"n":1,"to":"me"}`:    "/to",
		`{"n":1,"x":1}`:        "/x",
		`{"n":1,"more":1}`:     "more",
		`{}`:                   "missing",
		`{"n":0,"n":1}`:        "not valid JSON",
		`It is {"n":1}`:        "not valid JSON",
	} {
		read, err := Read(schema, reply)
		if fault != "" {
			assert.ErrorContains(t, err, fault, reply)
		} else if assert.NoError(t, err, reply) {
			assert.Contains(t, reply, string(read))
		}
	}
}

func TestASchemaMustBeOneAndReadsNoFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "schema.json")
	require.NoError(t, os.WriteFile(file, []byte(`{}`), 0o600))
	for _, schema := range []string{`{"type":"strnig"}`, `"object"`, `{"$ref":"file://` + file + `"}`, `{"$ref":"#/missing"}`} {
		_, err := Check(schema)
		assert.True(t, errs.Is(err, errs.BadRequest), schema)
	}
	compact, err := Check(`{ "$schema": "http://json-schema.org/draft-07/schema#" }`)
	require.NoError(t, err)
	assert.NotContains(t, compact, " ")
}

func TestACheckIsBounded(t *testing.T) {
	var levels []string
	for i := range 60 {
		levels = append(levels, fmt.Sprintf(`"d%d":{"allOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]}`, i, i+1))
	}
	_, err := Read(`{"$ref":"#/$defs/d0","$defs":{"d60":{},`+strings.Join(levels, ",")+`}}`, "1")
	assert.ErrorContains(t, err, "too many steps")
}
