package intl

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

// options are what a constructor was given. Its readers keep the first error, and then give defaults.
type options struct {
	Service string   `json:"service"`
	Locales []string `json:"locales"`
	// Values has each option as String would write it.
	Values map[string]string `json:"options"`

	requested language.Tag // with its extensions
	resolved  [][2]any
	err       error
}

func (o *options) fail(err error) { o.err = cmp.Or(o.err, err) }

func (o *options) refuse(what string) {
	o.fail(rangeError("the sandbox's Intl.%s does not support %s", o.Service, what))
}

// resolve adds an entry to resolvedOptions, unless it is an empty string.
func (o *options) resolve(name string, v any) {
	if v != "" {
		o.resolved = append(o.resolved, [2]any{name, v})
	}
}

func (o *options) outOfRange(name string) {
	o.fail(rangeError("Value %.40s out of range for Intl.%s options property %s", o.Values[name], o.Service, name))
}

// choice returns an option that is one of some words, of which the first is the default and may be empty.
func (o *options) choice(name string, words ...string) string {
	given, ok := o.Values[name]
	if ok && given != "" && slices.Contains(words, given) {
		return given
	}
	if ok {
		o.outOfRange(name)
	}
	return words[0]
}

// resolveChoice is choice, and resolves the option.
func (o *options) resolveChoice(name string, words ...string) string {
	word := o.choice(name, words...)
	o.resolve(name, word)
	return word
}

func (o *options) has(name string) bool {
	_, ok := o.Values[name]
	return ok
}

func (o *options) integer(name string, least, most, fallback int) int {
	if !o.has(name) {
		return fallback
	}
	n, err := strconv.ParseFloat(o.Values[name], 64)
	if err != nil || !(n >= float64(least) && n <= float64(most)) {
		o.fail(rangeError("%s value is out of range.", name))
		return fallback
	}
	return int(math.Floor(n))
}

// keyword returns an option that the locale may also give, under a key of its -u- extension.
func (o *options) keyword(name, key string) string {
	return cmp.Or(o.Values[name], o.requested.TypeForKey(key))
}

// only is keyword, for an option of which few values are supported. The first is the default.
func (o *options) only(name, key string, supported ...string) string {
	given := cmp.Or(o.keyword(name, key), supported[0])
	if !slices.Contains(supported, given) {
		o.refuse("the " + name + " " + strconv.Quote(given))
	}
	return given
}

// parseTag returns a locale, and whether its subtags are known ones.
func parseTag(text string) (tag language.Tag, known bool, err error) {
	tag, err = language.Deprecated.Parse(text)
	_, unknown := errors.AsType[language.ValueError](err)
	if err != nil && !unknown || strings.Contains(text, "_") {
		return tag, false, rangeError("Incorrect locale information provided: %.40q", text)
	}
	base, _, _ := tag.Raw()
	return tag, base.String() != "und", nil
}

func withoutExtensions(tag language.Tag) language.Tag {
	base, script, region := tag.Raw()
	tag, _ = language.Raw.Compose(base, script, region) // The parts are valid.
	return tag
}

// locale resolves the first requested locale for which match gives a name, or else en-US. It refuses a list of
// real languages of which none is supported, since text in another would pass for an answer.
func (o *options) locale(match func(language.Tag) string) language.Tag {
	o.choice("localeMatcher", "best fit", "lookup")
	name, unsupported := "", ""
	for _, text := range o.Locales {
		tag, known, err := parseTag(text)
		o.fail(err)
		if known && name == "" {
			o.requested, name, unsupported = tag, match(withoutExtensions(tag)), text
		}
	}
	if name == "" && unsupported != "" {
		o.refuse("the locale " + strconv.Quote(unsupported) + `; add one to fall back on, such as "en"`)
	}
	name = cmp.Or(name, "en-US")
	o.resolve("locale", name)
	return language.Make(name)
}

func anyLocale(tag language.Tag) string { return tag.String() }

func isEnglish(tag language.Tag) bool {
	base, _ := tag.Base()
	return base.String() == "en"
}

func englishOnly(tag language.Tag) string {
	if isEnglish(tag) {
		return tag.String()
	}
	return ""
}

// newLocale resolves the members of an Intl.Locale. Its methods change the case of a text, or add the likely script and region.
func newLocale(o *options) formatter {
	text := strings.Join(o.Locales, "")
	tag, known, err := parseTag(text)
	if o.fail(err); !known {
		o.resolve("tag", text)
		o.resolve("baseName", text)
		o.resolve("language", strings.Split(text, "-")[0])
		return func(string, []string) (any, error) { return nil, rangeError("the locale %q is not known", text) }
	}
	base, script, region := tag.Raw()
	o.fail(errors.Join(subtag(o, "language", &base, language.ParseBase), subtag(o, "script", &script, language.ParseScript),
		subtag(o, "region", &region, language.ParseRegion)))
	tag, _ = language.Raw.Compose(tag, base, script, region) // The parts are valid.
	for _, keyword := range [][2]string{{"calendar", "ca"}, {"collation", "co"}, {"hourCycle", "hc"}, {"caseFirst", "kf"}, {"numeric", "kn"}, {"numberingSystem", "nu"}} {
		if o.has(keyword[0]) {
			if tag, err = tag.SetTypeForKey(keyword[1], o.Values[keyword[0]]); err != nil {
				o.outOfRange(keyword[0])
			}
		}
		o.resolve(keyword[0], tag.TypeForKey(keyword[1]))
	}
	o.resolve("tag", tag.String())
	o.resolve("baseName", withoutExtensions(tag).String())
	o.resolve("language", base.String())
	o.resolve("script", strings.TrimPrefix(script.String(), "Zzzz"))
	o.resolve("region", strings.TrimPrefix(region.String(), "ZZ"))
	return func(method string, args []string) (any, error) {
		switch method {
		case "upper":
			return cases.Upper(tag).String(strings.Join(args, "")), nil
		case "lower":
			return cases.Lower(tag).String(strings.Join(args, "")), nil
		}
		script, _ := tag.Script()
		region, _ := tag.Region()
		likely, err := language.Raw.Compose(tag, script, region)
		return likely.String(), err
	}
}

func subtag[T any](o *options, name string, into *T, parse func(string) (T, error)) (err error) {
	if o.has(name) {
		if *into, err = parse(o.Values[name]); err != nil {
			return rangeError("Incorrect locale information provided: %.40q", o.Values[name])
		}
	}
	return nil
}
