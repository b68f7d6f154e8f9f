// Package valuetest loads the corpus of cases that every codec of values is tested against.
//
// The corpus is internal/wire/value/testdata/corpus.json, a JSON array of [Case]. Tests in other languages read that
// file directly. A codec passes if it refuses each invalid case, and if each other case, decoded and encoded again,
// has the same [Meaning]. A codec that cannot carry a [Trait] says so by skipping the cases that have it.
package valuetest

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/value"
)

// A Case is one value. Its texts are JSON strings in the file, so that no reader's parser alters them.
type Case struct {
	Name string `json:"name"`
	// Wire is the value as it travels.
	Wire value.Value `json:"wire"`
	// Invalid is "json" if Wire is not well-formed JSON, and "tag" if it has a malformed tagged object.
	// An invalid case has no other fields.
	Invalid string `json:"invalid"`
	// Kind is the kind of Wire, if it is itself a tagged object.
	Kind value.Kind `json:"kind"`
	// Plain is the value as plain JSON, byte for byte. It is absent if the value cannot be stored as data.
	Plain value.Value `json:"plain"`
	// JS is a JavaScript expression for the value, to be evaluated in parentheses. It is absent for a [Reference].
	JS     string  `json:"js"`
	Traits []Trait `json:"traits"`
}

// A Trait is a feature of a case that some codecs cannot carry, or carry only with more setup.
type Trait string

// The traits.
const (
	NegativeZero  Trait = "negative-zero"  // JSON.stringify writes it as 0
	LongNumber    Trait = "long-number"    // a number with more digits than a float64 keeps
	LongFraction  Trait = "long-fraction"  // a long number that is no integer, so JavaScript has no type for it
	LoneSurrogate Trait = "lone-surrogate" // UTF-8 cannot hold it
	Deep          Trait = "deep"           // nested past the limit of stock Cap'n Web
	OddDate       Trait = "odd-date"       // invalid, or outside the years of RFC 3339
	UncodedError  Trait = "uncoded-error"  // an error with a name and no code
	Body          Trait = "body"           // a request or a response with a body, which a codec may stream
	Reference     Trait = "reference"      // a handle or a live value, which needs a connection
	Disposable    Trait = "disposable"     // a reference that a `using` block disposes of
)

// Has reports whether the case has any of the traits.
func (c Case) Has(traits ...Trait) bool {
	return slices.ContainsFunc(c.Traits, func(t Trait) bool { return slices.Contains(traits, t) })
}

// Cases returns the corpus, without the cases that have any of the given traits.
func Cases(t testing.TB, without ...Trait) []Case {
	root, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/itx/itx").Output()
	require.NoError(t, err)
	text, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(root)), "internal/wire/value/testdata/corpus.json"))
	require.NoError(t, err)
	var cases []Case
	require.NoError(t, json.Unmarshal(text, &cases))
	return slices.DeleteFunc(cases, func(c Case) bool { return c.Has(without...) })
}

// Meaning returns a tree that is equal for two texts if they stand for the same value. It ignores white space,
// the order of keys, the spelling of strings and numbers, which escape hides a "$itx" key, whether a body is text
// or bytes, and optional members that have their default. It does not tell a lone surrogate from U+FFFD.
func Meaning(t testing.TB, v value.Value) any {
	if v == "" {
		v = `{"$itx":"undefined"}`
	}
	var tree any
	decoder := json.NewDecoder(strings.NewReader(string(v)))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&tree), v)
	return meaning(tree, true)
}

type (
	tagged map[string]any // differs from an object that has the same members as data
	number string         // an exact fraction
)

var defaults = map[string]any{"disposable": false, "redirected": false, "redirect": "follow", "url": "", "body": nil}

func meaning(tree any, readTags bool) any {
	switch tree := tree.(type) {
	case json.Number:
		exact, _ := new(big.Rat).SetString(string(tree))
		if f, _ := tree.Float64(); f == 0 {
			return number(strconv.FormatFloat(f, 'g', -1, 64)) // This keeps the sign.
		}
		return number(exact.RatString())
	case []any:
		for i, item := range tree {
			tree[i] = meaning(item, readTags)
		}
	case map[string]any:
		if _, isTag := tree["$itx"]; isTag && readTags {
			return meaningOfTag(tree)
		}
		for key, member := range tree {
			tree[key] = meaning(member, readTags)
		}
	}
	return tree
}

func meaningOfTag(tag map[string]any) any {
	switch tag["$itx"] {
	case "bigint":
		if digits, _ := tag["value"].(string); value.IsLongInteger(digits) {
			return number(digits)
		}
	case "json":
		return meaning(tag["value"], false)
	case "object":
		object := map[string]any{}
		for _, entry := range tag["entries"].([]any) {
			object[entry.([]any)[0].(string)] = meaning(entry.([]any)[1], true)
		}
		return object
	}
	if text, isText := tag["body"].(string); isText {
		tag["body"] = map[string]any{"$itx": "bytes", "base64": base64.StdEncoding.EncodeToString([]byte(text))}
	}
	maps.DeleteFunc(tag, func(key string, member any) bool {
		usual, optional := defaults[key]
		return optional && member == usual
	})
	for key, member := range tag {
		tag[key] = meaning(member, key == "body")
	}
	return tagged(tag)
}
