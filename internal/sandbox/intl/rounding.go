package intl

import (
	"strings"

	"github.com/cockroachdb/apd/v3"
)

// maxMagnitude is past that of any double, and bounds the digits that a string's exponent can ask for.
const maxMagnitude = 5000

func parseDecimal(text string) *apd.Decimal {
	n, _, err := apd.NewFromString(text[:min(len(text), maxMagnitude)])
	switch {
	case err != nil:
		return &apd.Decimal{Form: apd.NaN}
	case len(text) > maxMagnitude || magnitude(n) > maxMagnitude:
		return &apd.Decimal{Form: apd.Infinite, Negative: n.Negative}
	}
	return n
}

func isFinite(n *apd.Decimal) bool { return n.Form == apd.Finite }

// magnitude returns the power of ten of n's first digit.
func magnitude(n *apd.Decimal) int {
	if n.IsZero() {
		return 0
	}
	return int(n.NumDigits()) + int(n.Exponent) - 1
}

// shifted returns n times a power of ten.
func shifted(n *apd.Decimal, power int) *apd.Decimal {
	n = new(apd.Decimal).Set(n)
	n.Exponent += int32(power) //nolint:gosec // It is a magnitude.
	return n
}

// A rounding has the digit options of NumberFormat and PluralRules. A limit of -1 is not in use.
type rounding struct {
	minInteger                     int
	minFraction, maxFraction       int
	minSignificant, maxSignificant int
	mode                           string
	lessPrecision, stripZeros      bool
}

// readRounding takes the default numbers of digits after the point.
func readRounding(o *options, least, most int, compact bool) rounding {
	r := rounding{minInteger: o.integer("minimumIntegerDigits", 1, 21, 1), maxFraction: -1, maxSignificant: -1}
	o.resolve("minimumIntegerDigits", r.minInteger)
	priority := o.choice("roundingPriority", "auto", "morePrecision", "lessPrecision")
	significant := o.has("minimumSignificantDigits") || o.has("maximumSignificantDigits")
	mostSignificant := 21
	if compact && !significant && priority == "auto" && !o.has("minimumFractionDigits") && !o.has("maximumFractionDigits") {
		priority, least, most, mostSignificant = "morePrecision", 0, 0, 2
	}
	if !significant || priority != "auto" {
		r.minFraction = o.integer("minimumFractionDigits", 0, 100, min(least, o.integer("maximumFractionDigits", 0, 100, least)))
		r.maxFraction = o.integer("maximumFractionDigits", r.minFraction, 100, max(most, r.minFraction))
		o.resolve("minimumFractionDigits", r.minFraction)
		o.resolve("maximumFractionDigits", r.maxFraction)
	}
	if significant || priority != "auto" {
		r.minSignificant = o.integer("minimumSignificantDigits", 1, 21, 1)
		r.maxSignificant = o.integer("maximumSignificantDigits", r.minSignificant, 21, mostSignificant)
		o.resolve("minimumSignificantDigits", r.minSignificant)
		o.resolve("maximumSignificantDigits", r.maxSignificant)
	}
	if o.integer("roundingIncrement", 1, 5000, 1) != 1 {
		o.refuse("roundingIncrement")
	}
	o.resolve("roundingIncrement", 1)
	r.mode = o.resolveChoice("roundingMode", "halfExpand", "ceil", "floor", "expand", "trunc", "halfCeil", "halfFloor", "halfTrunc", "halfEven")
	o.resolve("roundingPriority", priority)
	r.lessPrecision = priority == "lessPrecision"
	r.stripZeros = o.resolveChoice("trailingZeroDisplay", "auto", "stripIfInteger") == "stripIfInteger"
	return r
}

// digits returns those of a finite number before and after the point, once it is rounded.
func (r rounding) digits(n *apd.Decimal) (whole, fraction string) {
	places, bySignificance := r.maxFraction, false
	if needed := r.maxSignificant - 1 - magnitude(n); r.maxSignificant > 0 && (r.maxFraction < 0 || needed >= places != r.lessPrecision) {
		places, bySignificance = needed, true
	}
	rounded := r.round(n, places)
	least := r.minFraction
	if bySignificance {
		least = r.minSignificant - 1 - magnitude(rounded)
	}
	whole, fraction, _ = strings.Cut(rounded.Text('f'), ".")
	if fraction = strings.TrimRight(fraction, "0"); fraction != "" || !r.stripZeros {
		fraction += strings.Repeat("0", max(least-len(fraction), 0))
	}
	whole = strings.TrimLeft(whole, "0")
	return strings.Repeat("0", max(r.minInteger-len(whole), 0)) + whole, fraction
}

// round returns the size of n, rounded to some places after the point.
func (r rounding) round(n *apd.Decimal, places int) *apd.Decimal {
	var kept, dropped apd.Decimal
	shifted(new(apd.Decimal).Abs(n), places).Modf(&kept, &dropped)
	half := dropped.Cmp(apd.New(5, -1))
	direction, byHalves := strings.CutPrefix(strings.ToLower(r.mode), "half")
	up := direction == "expand" || direction == "ceil" && !n.Negative || direction == "floor" && n.Negative ||
		direction == "even" && kept.Coeff.Bit(0) == 1
	if byHalves && half != 0 {
		up = half > 0
	}
	if up && !dropped.IsZero() {
		_, _ = apd.BaseContext.Add(&kept, &kept, apd.New(1, 0)) // Its precision has no limit.
	}
	return shifted(&kept, -places)
}
