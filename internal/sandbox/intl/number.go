package intl

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bojanz/currency"
	"github.com/cockroachdb/apd/v3"
	iso "golang.org/x/text/currency"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"golang.org/x/text/number"
)

type numberFormat struct {
	symbols
	rounding
	notation, compactDisplay, signDisplay string

	percent  bool
	patterns map[string]parts // by sign: "", "-" and "+"
	unit     [2]string        // what follows one, and what follows any other number
}

var currencyCode = regexp.MustCompile(`^[A-Za-z]{3}$`)

// newNumberFormat's methods take a decimal number.
func newNumberFormat(o *options) formatter {
	tag := o.locale(anyLocale)
	f := numberFormat{symbols: symbolsOf(tag)}
	o.resolve("numberingSystem", o.only("numberingSystem", "nu", numberingSystems[f.zero]))
	style := o.resolveChoice("style", "decimal", "percent", "currency", "unit")
	if o.has("currency") && !currencyCode.MatchString(o.Values["currency"]) {
		o.fail(rangeError("Invalid currency code : %.40s", o.Values["currency"]))
	}
	if (style == "currency" || style == "unit") && !o.has(style) {
		o.fail(Error{"TypeError", "the " + style + " option is required with the " + style + " style"})
	}
	least, most, pattern := 0, 3, "1"
	switch style {
	case "percent":
		f.percent, most, pattern = true, 0, message.NewPrinter(tag).Sprint(number.Percent(0.01))
	case "unit":
		f.unit = readUnit(o, tag)
	}
	f.patterns = map[string]parts{"": patternOf(pattern, ""), "-": patternOf(f.minus+pattern, ""), "+": patternOf(f.plus+pattern, "")}
	if style == "currency" {
		least = f.readCurrency(o, tag)
		most = least
	}
	f.notation = o.resolveChoice("notation", "standard", "scientific", "engineering", "compact")
	compact, grouping := f.notation == "compact", "auto"
	if compact {
		f.compactDisplay, grouping = o.resolveChoice("compactDisplay", "short", "long"), "min2"
		if region, _ := tag.Region(); !isEnglish(tag) || region.String() == "IN" {
			o.refuse("compact notation in " + tag.String())
		}
	}
	f.rounding = readRounding(o, least, most, compact)
	if grouping = o.choice("useGrouping", grouping, "auto", "always", "min2", "false"); grouping == "false" {
		o.resolve("useGrouping", false)
	} else {
		o.resolve("useGrouping", grouping)
	}
	f.leastGrouped = map[string]int{"auto": f.leastGrouped, "always": 1, "min2": 2}[grouping]
	f.signDisplay = o.resolveChoice("signDisplay", "auto", "never", "always", "exceptZero", "negative")
	return func(method string, args []string) (any, error) {
		return f.format(parseDecimal(strings.Join(args, ""))).as(method), nil
	}
}

// readCurrency sets the patterns, and returns the currency's number of digits after the point.
func (f *numberFormat) readCurrency(o *options, tag language.Tag) int {
	code, locale := strings.ToUpper(o.Values["currency"]), currency.NewLocale(tag.String())
	o.resolve("currency", code)
	symbol, _ := currency.GetSymbol(code, locale)
	digits := 2
	unit, err := iso.ParseISO(code)
	if own, ok := currency.GetDigits(code); ok {
		digits = int(own)
	}
	if err == nil { // People write fewer digits than ISO 4217 has for some.
		if customary, _ := iso.Standard.Rounding(unit); customary == 0 {
			digits = 0
		}
	}
	switch o.resolveChoice("currencyDisplay", "symbol", "narrowSymbol", "code", "name") {
	case "symbol": // The newer library gives English's symbol where a locale writes the code.
		if err == nil && message.NewPrinter(tag).Sprint(iso.Symbol(unit)) == code {
			symbol = code
		}
	case "code":
		symbol = code
	case "narrowSymbol":
		if err == nil {
			symbol = message.NewPrinter(tag).Sprint(iso.NarrowSymbol(unit))
		}
	case "name":
		o.refuse("the names of currencies")
	}
	symbol = cmp.Or(symbol, code)
	samples := currency.NewFormatter(locale)
	samples.AccountingStyle = o.resolveChoice("currencySign", "standard", "accounting") == "accounting"
	samples.MinDigits, samples.SymbolMap = 0, map[string]string{"USD": symbol}
	f.patterns[""], f.patterns["-"] = patternOf(sample(samples, "1", "USD"), symbol), patternOf(sample(samples, "-1", "USD"), symbol)
	samples.AddPlusSign = true
	f.patterns["+"] = patternOf(sample(samples, "1", "USD"), symbol)
	return digits
}

// units has the short forms in English: for one, and for other numbers if that differs.
var units = map[string][2]string{
	"year": {"yr", "yrs"}, "month": {"mth", "mths"}, "week": {"wk", "wks"}, "day": {"day", "days"}, "hour": {"hr"}, "minute": {"min"},
	"second": {"sec"}, "millisecond": {"ms"}, "byte": {"byte"}, "kilobyte": {"kB"}, "megabyte": {"MB"}, "gigabyte": {"GB"},
	"terabyte": {"TB"}, "millimeter": {"mm"}, "centimeter": {"cm"}, "meter": {"m"}, "kilometer": {"km"}, "mile": {"mi"},
	"gram": {"g"}, "kilogram": {"kg"}, "pound": {"lb"}, "liter": {"L"},
}

func readUnit(o *options, tag language.Tag) [2]string {
	name := o.Values["unit"]
	o.resolve("unit", name)
	display := o.resolveChoice("unitDisplay", "short", "long", "narrow")
	short, ok := units[name]
	if region, _ := tag.Region(); !ok || display == "narrow" || !isEnglish(tag) || region.String() != "US" {
		o.refuse("the unit " + strconv.Quote(name) + " with the " + display + " display in " + tag.String())
	}
	if display == "long" {
		return [2]string{name, name + "s"}
	}
	return [2]string{short[0], cmp.Or(short[1], short[0])}
}

var compactNames = map[string][]string{"short": {"", "K", "M", "B", "T"}, "long": {"", "thousand", "million", "billion", "trillion"}}

// exponent returns the power of ten that the notation takes out of a number of some magnitude.
func (f numberFormat) exponent(magnitude int) int {
	thousands := magnitude - (magnitude%3+3)%3
	switch f.notation {
	case "scientific":
		return magnitude
	case "engineering":
		return thousands
	case "compact":
		return min(max(thousands, 0), 12)
	}
	return 0
}

// finite returns the parts of a number's size, and its digits.
func (f numberFormat) finite(n *apd.Decimal) (out parts, digits string) {
	exponent := f.exponent(magnitude(n))
	whole, fraction := f.digits(shifted(n, -exponent))
	if rounded := parseDecimal(whole + "." + fraction + "0"); !rounded.IsZero() && f.exponent(magnitude(rounded)+exponent) != exponent {
		exponent = f.exponent(magnitude(rounded) + exponent) // It was rounded up to the next power of ten.
		whole, fraction = f.digits(shifted(n, -exponent))
	}
	out = f.number(whole, fraction, f.leastGrouped)
	switch {
	case f.notation == "compact" && exponent > 0:
		if f.compactDisplay == "long" {
			out.add("literal", " ")
		}
		out.add("compact", compactNames[f.compactDisplay][exponent/3])
	case f.notation == "scientific" || f.notation == "engineering":
		out.add("exponentSeparator", "E")
		if exponent < 0 {
			out.add("exponentMinusSign", f.minus)
		}
		out.add("exponentInteger", f.localize(strconv.Itoa(max(exponent, -exponent))))
	}
	return out, whole + fraction
}

func (f numberFormat) format(n *apd.Decimal) (out parts) {
	body, digits := parts{{Type: "nan", Value: "NaN"}}, "0"
	switch {
	case n.Form == apd.Infinite:
		body, digits = parts{{Type: "infinity", Value: "∞"}}, "∞"
	case isFinite(n) && f.percent:
		body, digits = f.finite(shifted(n, 2))
	case isFinite(n):
		body, digits = f.finite(n)
	}
	zero, sign := strings.Trim(digits, "0") == "", ""
	switch {
	case f.signDisplay == "never" || zero && (f.signDisplay == "exceptZero" || f.signDisplay == "negative"):
	case n.Negative:
		sign = "-"
	case f.signDisplay == "always" || f.signDisplay == "exceptZero":
		sign = "+"
	}
	pattern := f.patterns[sign]
	at := slices.IndexFunc(pattern, func(p part) bool { return p.Type == numberPart })
	out = slices.Concat(pattern[:at], body, pattern[at+1:])
	if name := f.unit[1]; name != "" {
		if digits == "1" && len(body) == 1 {
			name = f.unit[0]
		}
		out.add("literal", " ")
		out.add("unit", name)
	}
	return out
}
