package intl

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A dateFormat has a pattern in the letters of Unicode's, and the width that was asked for each field.
type dateFormat struct {
	*conventions
	zone      *time.Location
	fields    map[string]string
	hourCycle string
	fractions int
	pattern   string
}

var (
	textWidths   = []string{"", "long", "short", "narrow"}
	numberWidths = []string{"", "numeric", "2-digit"}
	dateStyles   = []string{"", "full", "long", "medium", "short"}
	dateFields   = []struct {
		name   string
		widths []string
	}{
		{"weekday", textWidths}, {"era", textWidths}, {"year", numberWidths}, {"month", slices.Concat(textWidths, numberWidths)},
		{"day", numberWidths}, {"hour", numberWidths}, {"minute", numberWidths}, {"second", numberWidths},
		{"timeZoneName", []string{"", "short", "long", "shortOffset", "longOffset", "shortGeneric", "longGeneric"}},
	}
)

// newDateFormat's methods take milliseconds since 1970.
func newDateFormat(o *options) formatter {
	tag := o.locale(matchDateLocale)
	f := dateFormat{conventions: conventionsOf(tag), fields: map[string]string{}}
	o.resolve("calendar", o.only("calendar", "ca", "gregory"))
	o.resolve("numberingSystem", o.only("numberingSystem", "nu", "latn"))
	var err error
	if f.zone = time.UTC; o.has("timeZone") {
		f.zone, err = loadZone(o.Values["timeZone"])
		o.fail(err)
	}
	o.resolve("timeZone", f.zone.String())
	o.choice("formatMatcher", "best fit", "basic")
	for _, field := range dateFields {
		if width := o.choice(field.name, field.widths...); width != "" {
			f.fields[field.name] = width
		}
	}
	f.fractions = o.integer("fractionalSecondDigits", 1, 3, 0)
	switch {
	case o.has("dayPeriod"):
		o.refuse("dayPeriod")
	case strings.HasSuffix(f.fields["timeZoneName"], "Generic"):
		o.refuse("generic names of time zones")
	case o.has("era") && !isEnglish(tag):
		o.refuse("era in other languages than English")
	}
	f.readHourCycle(o)
	dateStyle, timeStyle := o.choice("dateStyle", dateStyles...), o.choice("timeStyle", dateStyles...)
	if dateStyle == "" && timeStyle == "" {
		f.addDefaults(o.Values["defaults"])
		f.pattern = f.patternOfFields(o)
	} else {
		defaults := o.Values["defaults"]
		if len(f.fields) > 0 || f.fractions > 0 || defaults == "date" && timeStyle != "" || defaults == "time" && dateStyle != "" {
			o.fail(Error{"TypeError", "dateStyle and timeStyle cannot be used with other fields, or in a method that leaves them out"})
		}
		f.pattern = f.patternOfStyles(o, dateStyle, timeStyle)
	}
	f.resolve(o, dateStyle, timeStyle)
	return func(method string, args []string) (any, error) {
		milliseconds, err := strconv.ParseInt(strings.Join(args, ""), 10, 64)
		if err != nil {
			return nil, rangeError("Invalid time value")
		}
		return f.format(time.UnixMilli(milliseconds).In(f.zone)).as(method), nil
	}
}

func (f *dateFormat) readHourCycle(o *options) {
	f.hourCycle = o.only("hourCycle", "hc", "", "h11", "h12", "h23", "h24")
	switch hour12 := o.Values["hour12"]; {
	case hour12 == "true" || hour12 == "" && f.hourCycle == "" && f.twelveHours:
		f.hourCycle = cmp.Or(f.cycle12, "h12")
	case hour12 == "false" || f.hourCycle == "":
		f.hourCycle = "h23"
	}
}

func (f *dateFormat) hasAny(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return f.fields[name] != "" })
}

// addDefaults takes what the method shows if it is asked for nothing: "date", "time" or "all". The constructor gives "".
func (f *dateFormat) addDefaults(defaults string) {
	date, clock := f.hasAny("weekday", "year", "month", "day"), f.hasAny("hour", "minute", "second") || f.fractions > 0
	if date && defaults != "time" || clock && defaults != "date" {
		return
	}
	if defaults != "time" {
		f.fields["year"], f.fields["month"], f.fields["day"] = "numeric", "numeric", "numeric"
	}
	if defaults == "time" || defaults == "all" {
		f.fields["hour"], f.fields["minute"], f.fields["second"] = "numeric", "numeric", "numeric"
	}
}

func (f *dateFormat) resolve(o *options, dateStyle, timeStyle string) {
	if f.hasAny("hour") {
		o.resolve("hourCycle", f.hourCycle)
		o.resolve("hour12", f.hourCycle < "h2")
	}
	o.resolve("dateStyle", dateStyle)
	o.resolve("timeStyle", timeStyle)
	if dateStyle != "" || timeStyle != "" {
		return
	}
	for _, field := range dateFields {
		width := f.fields[field.name]
		if padded := map[string]string{"month": "MM", "day": "dd", "hour": "HH", "minute": "mm", "second": "ss"}[field.name]; width != "" && padded != "" && strings.Contains(f.pattern, padded) {
			width = "2-digit"
		}
		o.resolve(field.name, width)
	}
	if f.fractions > 0 {
		o.resolve("fractionalSecondDigits", f.fractions)
	}
}

// format reads a pattern in which N is a month's name, L that name standing alone, and the rest is as in Unicode's.
func (f *dateFormat) format(t time.Time) (out parts) {
	quoted := false
	for rest := f.pattern; rest != ""; {
		size := 1
		for size < len(rest) && rest[size] == rest[0] && rest[0] != '\'' {
			size++
		}
		kind, text := f.field(t, rest[0], size)
		switch {
		case rest[0] == '\'':
			quoted = !quoted
		case quoted || kind == "":
			out.add("literal", rest[:size])
		default:
			out.add(kind, text)
		}
		rest = rest[size:]
	}
	return out
}

func (f *dateFormat) field(t time.Time, letter byte, size int) (kind, text string) {
	number := func(name string, n int) (string, string) {
		if f.fields[name] == "2-digit" && letter != 'm' && letter != 's' || size == 2 {
			return name, fmt.Sprintf("%02d", n%100)
		}
		return name, strconv.Itoa(n)
	}
	switch letter {
	case 'G':
		eras := map[string][2]string{"long": {"Before Christ", "Anno Domini"}, "short": {"BC", "AD"}, "narrow": {"B", "A"}}
		return "era", eras[f.fields["era"]][min(max(t.Year(), 0), 1)]
	case 'y':
		return number("year", max(t.Year(), 1-t.Year()))
	case 'M':
		return number("month", int(t.Month()))
	case 'N', 'L':
		return "month", f.month(t.Month(), f.fields["month"], letter == 'L')
	case 'd':
		return number("day", t.Day())
	case 'E':
		return "weekday", f.weekday(t.Weekday(), f.fields["weekday"])
	case 'H':
		return number("hour", map[string]int{"h11": t.Hour() % 12, "h12": (t.Hour()+11)%12 + 1, "h23": t.Hour(), "h24": (t.Hour()+23)%24 + 1}[f.hourCycle])
	case 'm':
		return number("minute", t.Minute())
	case 's':
		return number("second", t.Second())
	case 'S':
		return "fractionalSecond", fmt.Sprintf("%03d", t.Nanosecond()/1e6)[:f.fractions]
	case 'a':
		return "dayPeriod", item(cmp.Or(f.periods, "AM|PM"), t.Hour()/12)
	case 'z':
		return "timeZoneName", f.zoneText(t, f.fields["timeZoneName"])
	}
	return "", ""
}
