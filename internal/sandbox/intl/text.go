package intl

import (
	"cmp"
	"encoding/base32"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/collate"
	"golang.org/x/text/feature/plural"
	"golang.org/x/text/language"
)

// newCollator's method gives a key for a text. Keys are in the order of their texts.
func newCollator(o *options) formatter {
	tag := o.locale(anyLocale)
	if o.resolveChoice("usage", "sort", "search") == "search" {
		tag = language.Und // A search wants only equality, which no language's order should change.
	}
	sensitivity := o.resolveChoice("sensitivity", "variant", "base", "accent", "case")
	ignorePunctuation := o.Values["ignorePunctuation"] == "true"
	o.resolve("ignorePunctuation", ignorePunctuation)
	o.resolve("collation", o.only("collation", "co", "default"))
	numeric := o.keyword("numeric", "kn") == "true" || !o.has("numeric") && strings.HasSuffix(o.requested.String(), "-kn")
	o.resolve("numeric", numeric)
	caseFirst := o.only("caseFirst", "kf", "false", "lower", "upper")
	o.resolve("caseFirst", caseFirst)

	level := map[string]string{"base": "level1", "case": "level1", "accent": "level2", "variant": "level3"}[sensitivity]
	tag, _ = tag.SetTypeForKey("ks", level) // The key and its value are valid.
	collator, buffer := collate.New(tag), new(collate.Buffer)
	return func(_ string, args []string) (any, error) {
		text := strings.Join(args, "")
		if ignorePunctuation {
			text = strings.Map(dropPunctuation, text)
		}
		if numeric {
			text = digitRuns.ReplaceAllStringFunc(text, sortableNumber)
		}
		if caseFirst == "upper" {
			text = strings.Map(swapCase, text)
		}
		buffer.Reset()
		key := collator.KeyFromString(buffer, text)
		if sensitivity == "case" {
			key = append(key, 0, 0)
			for _, r := range text {
				if unicode.IsLetter(r) {
					key = strconv.AppendBool(key, unicode.IsUpper(r))
				}
			}
		}
		return keyEncoding.EncodeToString(key), nil
	}
}

var (
	keyEncoding = base32.HexEncoding.WithPadding(base32.NoPadding) // It keeps the order of bytes.
	digitRuns   = regexp.MustCompile(`[0-9]+`)
)

// sortableNumber puts a number's length before it. The collator's own numeric order misplaces zero.
func sortableNumber(digits string) string {
	digits = strings.TrimLeft(digits, "0")
	length := strconv.Itoa(len(digits))
	return strconv.Itoa(len(length)) + length + digits
}

func dropPunctuation(r rune) rune {
	if unicode.IsPunct(r) || unicode.IsSpace(r) {
		return -1
	}
	return r
}

func swapCase(r rune) rune {
	if unicode.IsUpper(r) {
		return unicode.ToLower(r)
	}
	return unicode.ToUpper(r)
}

var pluralNames = [...]string{plural.Other: "other", plural.Zero: "zero", plural.One: "one", plural.Two: "two", plural.Few: "few", plural.Many: "many"}

// pluralOf returns the category of a number, given its digits before and after the point.
func pluralOf(rules *plural.Rules, tag language.Tag, whole, fraction string) string {
	operand := func(digits string) int { // The rules look at no more than the last six digits, and whether there are more.
		digits = strings.TrimLeft(digits, "0")
		if len(digits) > 6 {
			digits = "1" + digits[len(digits)-6:]
		}
		n, _ := strconv.Atoi(digits)
		return n
	}
	trimmed := strings.TrimRight(fraction, "0")
	base, _ := tag.Base()
	// These languages gained "many", for whole millions, after x/text's rules were made.
	if i := operand(whole); rules == plural.Cardinal && i == 1e6 && fraction == "" && slices.Contains([]string{"ca", "es", "fr", "it", "pt"}, base.String()) {
		return "many"
	}
	return pluralNames[rules.MatchPlural(tag, operand(whole), len(fraction), len(trimmed), operand(fraction), operand(trimmed))]
}

func newPluralRules(o *options) formatter {
	tag, rules := o.locale(anyLocale), plural.Cardinal
	if o.resolveChoice("type", "cardinal", "ordinal") == "ordinal" {
		rules = plural.Ordinal
	}
	rounding := readRounding(o, 0, 3, false)
	found := []string{pluralOf(rules, tag, "1000000", ""), pluralOf(rules, tag, "1", "5"), "other"}
	for n := range 120 {
		found = append(found, pluralOf(rules, tag, strconv.Itoa(n), ""))
	}
	o.resolve("pluralCategories", slices.Compact(slices.Sorted(slices.Values(found))))
	return func(_ string, args []string) (any, error) {
		n := parseDecimal(strings.Join(args, ""))
		if !isFinite(n) {
			return "other", nil
		}
		whole, fraction := rounding.digits(n)
		return pluralOf(rules, tag, whole, fraction), nil
	}
}

// conjunctions has "and" and "or" for the languages that join a list as English does, without its last comma.
var conjunctions = map[string][2]string{
	"en": {"and", "or"}, "de": {"und", "oder"}, "fr": {"et", "ou"}, "it": {"e", "o"}, "nl": {"en", "of"},
	"pt": {"e", "ou"}, "sv": {"och", "eller"}, "pl": {"i", "lub"}, "ru": {"и", "или"}, "tr": {"ve", "veya"},
}

func newListFormat(o *options) formatter {
	var words [2]string
	tag := o.locale(func(tag language.Tag) string {
		base, _ := tag.Base()
		if words = conjunctions[base.String()]; words[0] == "" {
			return ""
		}
		return tag.String()
	})
	words = cmp.Or(words, conjunctions["en"])
	kind, style := o.resolveChoice("type", "conjunction", "disjunction", "unit"), o.resolveChoice("style", "long", "short", "narrow")
	if !isEnglish(tag) && (kind == "unit" || style != "long") {
		o.refuse("short lists, or lists of units, in other languages than English")
	}
	region, _ := tag.Region()
	american := isEnglish(tag) && region.String() == "US"
	middle, pair := ", ", " "+words[0]+" "
	switch {
	case kind == "disjunction":
		pair = " " + words[1] + " "
	case kind == "unit" && style == "narrow":
		middle, pair = " ", " "
	case kind == "unit" || style == "narrow":
		pair = middle
	case style == "short" && american:
		pair = " & "
	}
	return func(method string, items []string) (any, error) {
		out := parts{}
		for i, item := range items {
			switch {
			case i == 0:
			case i < len(items)-1:
				out.add("literal", middle)
			case american && i > 1 && pair != middle:
				out.add("literal", ","+pair)
			default:
				out.add("literal", pair)
			}
			out = append(out, part{Type: "element", Value: item})
		}
		return out.as(method), nil
	}
}

// timeUnits has the short and the narrow forms of each, and the short one's plural if that differs.
var timeUnits = map[string][3]string{
	"year": {"yr.", "y"}, "quarter": {"qtr.", "q", "qtrs."}, "month": {"mo.", "mo"}, "week": {"wk.", "w"},
	"day": {"day", "d", "days"}, "hour": {"hr.", "h"}, "minute": {"min.", "m"}, "second": {"sec.", "s"},
}

// newRelativeFormat's methods take a number and a unit.
func newRelativeFormat(o *options) formatter {
	tag := o.locale(englishOnly)
	style, numeric := o.resolveChoice("style", "long", "short", "narrow"), o.resolveChoice("numeric", "always", "auto")
	o.resolve("numberingSystem", o.only("numberingSystem", "nu", "latn"))
	symbols, rounding := symbolsOf(tag), readRounding(new(options), 0, 3, false)
	return func(method string, args []string) (any, error) {
		args = append(args, "", "")
		n, err := strconv.ParseFloat(args[0], 64)
		unit := strings.TrimSuffix(args[1], "s")
		forms, ok := timeUnits[unit]
		if err != nil || math.IsInf(n, 0) || math.IsNaN(n) || !ok {
			return nil, rangeError("a relative time needs a finite number and a unit, such as \"day\"")
		}
		name, many := unit, unit+"s"
		if style != "long" {
			name, many = forms[0], cmp.Or(forms[2], forms[0])
		}
		var out parts
		if phrase := relativePhrase(n, unit, name); phrase != "" && numeric == "auto" {
			return parts{{Type: "literal", Value: phrase}}.as(method), nil
		}
		whole, fraction := rounding.digits(parseDecimal(args[0]))
		if whole != "1" || fraction != "" {
			name = many
		}
		if name = " " + name; style == "narrow" {
			name = forms[1]
		}
		if math.Signbit(n) {
			name += " ago"
		} else {
			out.add("literal", "in ")
		}
		for _, p := range symbols.number(whole, fraction, 1) {
			out = append(out, part{p.Type, p.Value, unit})
		}
		out.add("literal", name)
		return out.as(method), nil
	}
}

// relativePhrase returns the words, if there are any, that stand for a number of units.
func relativePhrase(n float64, unit, name string) string {
	switch unit {
	case "second":
		return map[float64]string{0: "now"}[n]
	case "minute", "hour":
		return map[float64]string{0: "this " + unit}[n]
	case "day":
		return map[float64]string{-1: "yesterday", 0: "today", 1: "tomorrow"}[n]
	}
	return map[float64]string{-1: "last " + name, 0: "this " + name, 1: "next " + name}[n]
}
