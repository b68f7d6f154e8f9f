package intl

import (
	"cmp"
	"strings"
)

// item returns an item of a list with bars between them. A short list repeats its last.
func item(list string, i int) string {
	items := strings.Split(list, "|")
	return items[min(i, len(items)-1)]
}

// How a date writes its month, which picks the locale's patterns.
const (
	numericMonth = iota
	shortMonth
	longMonth
)

func (f *dateFormat) monthForm() int {
	return map[string]int{"short": shortMonth, "narrow": shortMonth, "long": longMonth}[f.fields["month"]]
}

func (f *dateFormat) patternOfFields(o *options) string {
	date, clock := f.datePattern(o), f.timePattern(o)
	if date == "E" && clock != "" {
		return strings.Replace(cmp.Or(f.weekdayTime, "E T"), "T", clock, 1)
	}
	return f.join(date, clock, f.monthForm())
}

func (f *dateFormat) join(date, clock string, form int) string {
	if date == "" || clock == "" {
		return date + clock
	}
	if form == longMonth && f.fields["weekday"] == "long" {
		form++
	}
	before, after, _ := strings.Cut(item(f.joiners, form), "T")
	return date + before + clock + after
}

func (f *dateFormat) datePattern(o *options) (pattern string) {
	form := f.monthForm()
	patterns := [...]string{f.numeric, f.short, cmp.Or(f.long, f.short)}[form]
	switch year, month, day := f.hasAny("year"), f.hasAny("month"), f.hasAny("day"); {
	case year && month && day:
		pattern = item(patterns, 0)
	case month && day:
		pattern = item(patterns, 1)
	case year && month:
		pattern = item(patterns, 2)
	case year && day:
		o.refuse("a year and a day with no month")
	case year:
		pattern = item(cmp.Or(f.alone, "y|M|d"), 0)
	case month && form == numericMonth:
		pattern = item(cmp.Or(f.alone, "y|M|d"), 1)
	case month:
		pattern = "L"
	case day:
		pattern = item(cmp.Or(f.alone, "y|M|d"), 2)
	}
	if f.hasAny("era") {
		pattern = strings.TrimSpace(pattern + " G")
	}
	switch {
	case !f.hasAny("weekday"):
		return pattern
	case pattern == "":
		return "E"
	case f.shortWeekday != "" && form == shortMonth && f.hasAny("day") && !f.hasAny("year", "era"):
		return f.shortWeekday
	case !f.hasAny("month"):
		return strings.Replace(cmp.Or(f.weekdayDay, "E D"), "D", pattern, 1)
	}
	if f.fields["weekday"] == "long" && form != numericMonth {
		form++
	}
	return strings.Replace(item(f.weekdays, form), "D", pattern, 1)
}

func (f *dateFormat) timePattern(o *options) (pattern string) {
	clocks := cmp.Or(f.clock24, "HH:mm|HH")
	if f.hourCycle < "h2" {
		clocks = cmp.Or(f.clock12, "H:mm a|H a")
	}
	switch hour, minute, second := f.hasAny("hour"), f.hasAny("minute"), f.hasAny("second"); {
	case hour && minute && second:
		pattern = strings.Replace(item(clocks, 0), "mm", "mm:ss", 1)
	case hour && minute:
		pattern = item(clocks, 0)
	case hour && second:
		o.refuse("an hour and a second with no minute")
	case hour:
		pattern = item(clocks, 1)
	case minute && second:
		pattern = "mm:ss"
	case minute:
		pattern = "m"
	case second:
		pattern = "s"
	}
	if f.fields["hour"] == "numeric" && (f.fields["minute"] == "2-digit" || f.fields["second"] == "2-digit") {
		pattern = strings.Replace(pattern, "HH", "H", 1) // As in ICU, the locale's padding holds only if no width is asked for.
	}
	if at := strings.LastIndex(pattern, "s") + 1; f.fractions > 0 && at > 0 {
		pattern = pattern[:at] + f.decimal + "S" + pattern[at:]
	} else if f.fractions > 0 {
		pattern = strings.TrimSpace(pattern + " S")
	}
	switch {
	case !f.hasAny("timeZoneName"):
		return pattern
	case pattern == "":
		return "z"
	}
	return strings.Replace(cmp.Or(f.zoned, "T z"), "T", pattern, 1)
}

func (f *dateFormat) patternOfStyles(o *options, dateStyle, timeStyle string) string {
	date, form := "", longMonth
	switch dateStyle {
	case "short":
		date, form = item(f.styles, 0), numericMonth
	case "medium":
		f.fields["month"] = "short"
		date, form = cmp.Or(item(f.styles, 1), item(f.short, 0)), shortMonth
	case "full":
		f.weekdays = cmp.Or(f.fullWeekday, f.weekdays)
		f.fields["weekday"] = "long"
		fallthrough
	case "long":
		f.fields["year"], f.fields["month"], f.fields["day"] = "numeric", "long", "numeric"
		date = f.datePattern(o)
	}
	if timeStyle != "" {
		f.fields["hour"], f.fields["minute"] = "numeric", "numeric"
		if timeStyle != "short" {
			f.fields["second"] = "numeric"
		}
		f.fields["timeZoneName"] = map[string]string{"full": "long", "long": "short"}[timeStyle]
	}
	return f.join(date, f.timePattern(o), form)
}
