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

// Unreachable reports whether a name is barred from paths, because in JavaScript it leads to an object's prototype.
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
		runes[0] = unicode.ToUpper(runes[0])
		if camel.Len() == 0 {
			runes[0] = unicode.ToLower(runes[0])
		}
		camel.WriteString(string(runes))
	}
	return camel.String()
}

// Spell returns each name as scripts write it: in camelCase, unless that is reserved or would clash with another name.
func Spell(names []string) []string {
	spelled, claims := make([]string, len(names)), make(map[string]int, 2*len(names))
	for i, name := range names {
		claims[name]++
		spelled[i] = Camel(name)
		if spelled[i] != name {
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

// Names assigns unique names to one capability's members. It maps each name to how often it was claimed.
type Names map[string]int

// Claim returns the wanted name, or a similar one if that is invalid, reserved or taken.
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

// Clip returns text as valid UTF-8, cut to limit bytes with an ellipsis if it is longer.
func Clip(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit-len("…")], "") + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

var identifier = regexp.MustCompile(`^[A-Za-z_$][\w$]*$`)

// Key returns a name as a property key in TypeScript, quoted if it must be.
func Key(name string) string {
	if identifier.MatchString(name) && name != "new" {
		return name
	}
	return string(value.Of(name))
}

// Comment returns the start of a text as a comment on one line, or "" if there is no text.
func Comment(text string, limit int) string {
	text = strings.Join(strings.Fields(Clip(text, 2*limit)), " ")
	if text == "" {
		return ""
	}
	return "/** " + strings.ReplaceAll(Clip(text, limit), "*/", "* /") + " */"
}
