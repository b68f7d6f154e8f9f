// Package naming names the functions of a capability, such as the tools of a server or the operations of an API.
package naming

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/itx/itx/internal/wire/value"
)

// MaxNameBytes is the longest name.
const MaxNameBytes = 512

// Unreachable reports whether a path could leave a JavaScript provider's object by a name.
func Unreachable(name string) bool {
	return name == "__proto__" || name == "constructor" || name == "prototype"
}

var inherited = []string{
	"then", "catch", "finally", "toJSON", "toString", "toLocaleString", "valueOf",
	"hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable",
	"__defineGetter__", "__defineSetter__", "__lookupGetter__", "__lookupSetter__",
}

// Reserved reports whether JavaScript itself looks for a name on a handle or a promise.
func Reserved(name string) bool { return Unreachable(name) || slices.Contains(inherited, name) }

// Camel returns a name in camelCase: "repos/get-content" gives "reposGetContent".
func Camel(name string) string {
	var camel strings.Builder
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		if word == strings.ToUpper(word) {
			word = strings.ToLower(word)
		}
		runes := []rune(word)
		if runes[0] = unicode.ToUpper(runes[0]); camel.Len() == 0 {
			runes[0] = unicode.ToLower(runes[0])
		}
		camel.WriteString(string(runes))
	}
	return camel.String()
}

// Spell returns how scripts spell each of some names: in camelCase, unless that could mean another of them.
func Spell(names []string) []string {
	spelled, claims := make([]string, len(names)), make(map[string]int, 2*len(names))
	for i, name := range names {
		claims[name]++
		if spelled[i] = Camel(name); spelled[i] != name {
			claims[spelled[i]]++
		}
	}
	for i, camel := range spelled {
		if camel == "" || claims[camel] > 1 || Reserved(camel) {
			spelled[i] = names[i]
		}
	}
	return spelled
}

// Names gives out the names of one capability's members. It has how often each was asked for.
type Names map[string]int

// Claim returns the name that is wanted, or if no member can have that or another has it, one that is like it.
func (n Names) Claim(wanted string) string {
	wanted = Clip(strings.Join(strings.FieldsFunc(wanted, unicode.IsControl), "_"), MaxNameBytes-16)
	if wanted == "" || Reserved(wanted) {
		wanted += "_"
	}
	name := wanted
	for n[name]++; n[name] > 1; n[name]++ {
		name = fmt.Sprintf("%s_%d", wanted, n[wanted])
		if n[name] > 0 {
			n[wanted]++
		}
	}
	return name
}

// Clip returns as much of a text as fits in some bytes, with an ellipsis if that is not all.
func Clip(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit-len("…")], "") + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

var identifier = regexp.MustCompile(`^[A-Za-z_$][\w$]*$`)

// Key returns a name as that of a property in TypeScript.
func Key(name string) string {
	if identifier.MatchString(name) && name != "new" {
		return name
	}
	return string(value.Of(name))
}

// Comment returns the start of a text as a comment on one line, or "" if there is no text.
func Comment(text string, limit int) string {
	if text = strings.Join(strings.Fields(Clip(text, 2*limit)), " "); text == "" {
		return ""
	}
	return "/** " + strings.ReplaceAll(Clip(text, limit), "*/", "* /") + " */"
}
