// Package intl is the work behind JavaScript's Intl: dates, numbers, collation, plurals, lists and relative times.
//
// Names, symbols, rules and zones come from Go modules. What it cannot do, it refuses with a RangeError.
package intl

import (
	"fmt"
	_ "time/tzdata" // The jail has no files.

	"github.com/go-json-experiment/json"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/itx/itx/internal/wire/value"
)

// An Error is thrown as the JavaScript error with its name.
type Error struct{ Name, Message string }

func (e Error) Error() string { return e.Message }

// ErrorName returns Name.
func (e Error) ErrorName() string { return e.Name }

func rangeError(format string, args ...any) error {
	return Error{"RangeError", fmt.Sprintf(format, args...)}
}

// A formatter answers the methods of one object of Intl. Each argument is a string.
type formatter func(method string, args []string) (any, error)

// services has the constructors, which read their options and say what they resolved to.
var services = map[string]func(*options) formatter{
	"Collator": newCollator, "DateTimeFormat": newDateFormat, "ListFormat": newListFormat, "Locale": newLocale,
	"NumberFormat": newNumberFormat, "PluralRules": newPluralRules, "RelativeTimeFormat": newRelativeFormat,
}

// The limits bound work that is outside a VM's own.
const (
	maxConfig = 4 << 10
	maxInput  = 1 << 20
)

type instance struct {
	call     formatter
	resolved [][2]any
}

// A Cache keeps the formatters that one VM has made. It is not for concurrent use.
type Cache struct{ instances *lru.Cache[string, instance] }

// Call calls a method of the formatter that config describes, and returns the result as JSON. config is the JSON of
// {service, locales, options}. Each formatter has the method "resolvedOptions", which gives entries.
func (c *Cache) Call(config, method string, args []string) ([]byte, error) {
	size := 0
	for _, arg := range args {
		size += len(arg)
	}
	if len(config) > maxConfig || size > maxInput {
		return nil, rangeError("Intl takes at most %d KiB of locales and options, and %d MiB of text", maxConfig>>10, maxInput>>20)
	}
	if c.instances == nil {
		c.instances, _ = lru.New[string, instance](32) // It fails only for a size of 0.
	}
	made, ok := c.instances.Get(config)
	if !ok {
		o := new(options)
		if err := json.Unmarshal([]byte(config), o, value.Lenient); err != nil || services[o.Service] == nil {
			return nil, rangeError("Incorrect locale information provided")
		}
		made.call = services[o.Service](o)
		if o.err != nil {
			return nil, o.err
		}
		made.resolved = o.resolved
		c.instances.Add(config, made)
	}
	if method == "resolvedOptions" {
		return json.Marshal(made.resolved, value.Lenient)
	}
	result, err := made.call(method, args)
	if err != nil {
		return nil, err
	}
	return json.Marshal(result, value.Lenient)
}

// A part is an item of what formatToParts returns.
type part struct {
	Type  string `json:"type"`
	Value string `json:"value"`
	Unit  string `json:"unit,omitzero"`
}

type parts []part

func (p *parts) add(kind, text string) {
	if last := len(*p) - 1; last >= 0 && kind == "literal" && (*p)[last].Type == kind {
		(*p)[last].Value += text
	} else if text != "" {
		*p = append(*p, part{Type: kind, Value: text})
	}
}

// as returns the result of format or of formatToParts.
func (p parts) as(method string) any {
	if method == "formatToParts" {
		return p
	}
	var text []byte
	for _, part := range p {
		text = append(text, part.Value...)
	}
	return string(text)
}
