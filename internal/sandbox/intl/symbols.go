package intl

import (
	"cmp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bojanz/currency"
	"golang.org/x/text/language"
)

// symbols say how a locale writes digits. The libraries do not export their tables, so these are read from samples.
type symbols struct {
	group, decimal string
	zero           rune
	secondGroup    int // digits in each group but the last
	leastGrouped   int // digits before the first separator, for there to be one
	minus, plus    string
}

func sample(f *currency.Formatter, number, code string) string {
	amount, _ := currency.NewAmount(number, code) // The callers' numbers and codes are valid.
	return f.Format(amount)
}

func symbolsOf(tag language.Tag) symbols {
	f := currency.NewFormatter(currency.NewLocale(tag.String()))
	f.CurrencyDisplay, f.MinDigits = currency.DisplayNone, 0
	isMark := func(r rune) bool { return !unicode.IsDigit(r) }
	digitsOf := func(number string) string { return strings.TrimFunc(sample(f, number, "USD"), isMark) }
	long := digitsOf("111111111.1")
	marks, groups := strings.FieldsFunc(long, unicode.IsDigit), strings.FieldsFunc(long, isMark)
	s := symbols{group: marks[0], decimal: marks[len(marks)-1], zero: []rune(long)[0] - 1, secondGroup: 3, leastGrouped: 1}
	if len(groups) > 3 {
		s.secondGroup = len([]rune(groups[1]))
	}
	if len(marks) == 1 {
		s.group = ""
	}
	if !strings.ContainsFunc(digitsOf("1111"), isMark) {
		s.leastGrouped = 2
	}
	negative := sample(f, "-1", "USD")
	if s.minus = "-"; strings.Contains(negative, "−") {
		s.minus = "−"
	}
	s.plus = "+"
	for _, direction := range []string{"\u200e", "\u061c"} {
		if strings.Contains(negative, direction+s.minus) {
			s.minus, s.plus = direction+s.minus, direction+s.plus
		}
	}
	return s
}

var numberingSystems = map[rune]string{'0': "latn", '٠': "arab", '۰': "arabext", '০': "beng", '०': "deva", '၀': "mymr"}

func (s symbols) localize(digits string) string {
	return strings.Map(func(r rune) rune { return r - '0' + s.zero }, digits)
}

// number groups digits if at least some would come before the first separator. With 0 it does not.
func (s symbols) number(whole, fraction string, leastGrouped int) (out parts) {
	const lastGroup = 3
	for grouped := leastGrouped > 0 && len(whole) >= lastGroup+leastGrouped; grouped && len(whole) > lastGroup; {
		size := (len(whole)-lastGroup-1)%s.secondGroup + 1
		out.add("integer", s.localize(whole[:size]))
		out.add("group", s.group)
		whole = whole[size:]
	}
	out.add("integer", s.localize(whole))
	if fraction != "" {
		out.add("decimal", s.decimal)
		out.add("fraction", s.localize(fraction))
	}
	return out
}

// numberPart stands for the number among the parts that surround it.
const numberPart = "number"

// patternOf returns the parts of a sample, in which symbol is the currency's.
func patternOf(text, symbol string) (out parts) {
	kinds := map[rune]string{'-': "minusSign", '−': "minusSign", '+': "plusSign", '%': "percentSign", '٪': "percentSign"}
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		kind := cmp.Or(kinds[r], "literal")
		if symbol != "" && strings.HasPrefix(text, symbol) {
			kind, size = "currency", len(symbol)
		} else if unicode.IsDigit(r) {
			kind = numberPart
		}
		out.add(kind, text[:size])
		text = text[size:]
	}
	return out
}
