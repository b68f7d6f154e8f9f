package intl

import (
	"cmp"
	"strings"
	"time"

	"github.com/go-playground/locales"
	"github.com/go-playground/locales/de"
	"github.com/go-playground/locales/en"
	"github.com/go-playground/locales/es"
	"github.com/go-playground/locales/fr"
	"github.com/go-playground/locales/hi"
	"github.com/go-playground/locales/it"
	"github.com/go-playground/locales/ja"
	"github.com/go-playground/locales/ko"
	"github.com/go-playground/locales/nl"
	"github.com/go-playground/locales/pl"
	"github.com/go-playground/locales/pt"
	"github.com/go-playground/locales/ru"
	"github.com/go-playground/locales/sv"
	"github.com/go-playground/locales/tr"
	"github.com/go-playground/locales/zh"
	"golang.org/x/text/language"
)

// conventions say how a locale orders and punctuates a date, which no Go module that has the names exports.
// A list has bars between its items. In a pattern, D stands for a date and T for a time.
type conventions struct {
	names locales.Translator
	datePatterns
	timePatterns
	spelling
}

type datePatterns struct {
	numeric, short, long    string // by the month's form: the whole date, month and day, and year and month
	alone                   string // a year, a month and a day
	weekdays                string // with a month that is numeric, short, long (or short with a long weekday), and long with a long weekday
	weekdayDay, fullWeekday string // with only a day, and in the full style
	shortWeekday            string // the whole of a weekday, a short month and a day
	styles                  string // short, and medium if that is not the whole short date
}

type timePatterns struct {
	joiners          string // between a date and a time, by the month's form, and then with a long weekday
	weekdayTime      string
	clock24, clock12 string // with minutes, and without
	twelveHours      bool
	cycle12          string
	periods          string
	decimal          string
	zoned            string
	zones            string // the areas whose abbreviations are used
	gmt, minus       string // in an offset
}

// spelling has what the module of names lacks, or has in an older form.
type spelling struct {
	noDots     bool
	respelled  map[string]string
	standalone string // the long months, where they are declined in a date
}

func (c *conventions) month(month time.Month, width string, alone bool) string {
	switch {
	case width == "narrow":
		return c.names.MonthNarrow(month)
	case width == "long" && alone && c.standalone != "":
		return item(c.standalone, int(month)-1)
	case width == "long":
		return cmp.Or(c.respelled[c.names.MonthWide(month)], c.names.MonthWide(month))
	}
	return c.abbreviated(c.names.MonthAbbreviated(month))
}

func (c *conventions) weekday(day time.Weekday, width string) string {
	switch width {
	case "narrow":
		return c.names.WeekdayNarrow(day)
	case "long":
		return c.names.WeekdayWide(day)
	}
	return c.abbreviated(c.names.WeekdayAbbreviated(day))
}

func (c *conventions) abbreviated(name string) string {
	if c.noDots {
		name = strings.TrimSuffix(name, ".")
	}
	return cmp.Or(c.respelled[name], name)
}

var september = spelling{respelled: map[string]string{"Sep": "Sept"}}

// dateLocales has each language under its most usual region. A locale's data is made when it is first used.
var dateLocales = map[string]struct {
	names func() locales.Translator
	datePatterns
	timePatterns
	spelling
}{
	"en-US": {en.New,
		datePatterns{numeric: "M/d/y|M/d|M/y", short: "N d, y|N d|N y", weekdays: "E, D", weekdayDay: "D E", styles: "M/d/yy|"},
		timePatterns{joiners: ", |, | 'at' ", twelveHours: true, zones: "US"}, spelling{}},
	"en-CA": {en.New,
		datePatterns{numeric: "y-MM-dd|MM-dd|y-MM", short: "N d, y|N d|N y", weekdays: "E, D", styles: "y-MM-dd|"},
		timePatterns{joiners: ", |, | 'at' ", twelveHours: true, periods: "a.m.|p.m.", zones: "US"}, spelling{}},
	"en-GB": {en.New,
		datePatterns{numeric: "dd/MM/y|dd/MM|MM/y", short: "d N y|d N|N y", weekdays: "E, D", shortWeekday: "E d N", styles: "dd/MM/y|"},
		timePatterns{joiners: ", |, | 'at' ", periods: "am|pm", zones: "GB EU"}, september},
	"en-AU": {en.New,
		datePatterns{numeric: "dd/MM/y|d/M|MM/y", short: "d N y|d N|N y", weekdays: "E, D|E, D|E D", fullWeekday: "E, D", styles: "d/M/yy|"},
		timePatterns{joiners: ", |, | 'at' ", twelveHours: true, periods: "am|pm", zones: "AU"},
		spelling{respelled: map[string]string{"Jun": "June", "Jul": "July", "Sep": "Sept"}}},
	"en-IN": {en.New,
		datePatterns{numeric: "d/M/y|dd/MM|MM/y", short: "d N y|d N|N y", weekdays: "E, D", styles: "dd/MM/yy|"},
		timePatterns{joiners: ", |, | 'at' ", twelveHours: true, periods: "am|pm", zones: "IN"}, september},
	"de-DE": {de.New,
		datePatterns{numeric: "d.M.y|d.M.|M/y", short: "d. N y|d. N|N y", weekdays: "E, D", weekdayDay: "E, D.", styles: "dd.MM.yy|dd.MM.y"},
		timePatterns{joiners: ", |, | 'um' ", weekdayTime: "E, T", clock24: "HH:mm|HH 'Uhr'", zones: "EU"}, spelling{}},
	"fr-FR": {fr.New,
		datePatterns{numeric: "dd/MM/y|dd/MM|MM/y", short: "d N y|d N|N y", weekdays: "E D", styles: "dd/MM/y|"},
		timePatterns{joiners: " |, | à ", clock24: "HH:mm|HH 'h'", gmt: "UTC", minus: "−"}, spelling{}},
	"es-ES": {es.New,
		datePatterns{numeric: "d/M/y|d/M|M/y", short: "d N y|d N|N y", long: "d 'de' N 'de' y|d 'de' N|N 'de' y", weekdays: "E, D", styles: "d/M/yy|"},
		timePatterns{joiners: ", |, | 'a las' |, ", weekdayTime: "E, T", clock24: "H:mm|H", periods: "a.\u00a0m.|p.\u00a0m.", zones: "EU"}, spelling{noDots: true}},
	"es-MX": {es.New,
		datePatterns{numeric: "d/M/y|d/M|M/y", short: "d N y|d N|N y", long: "d 'de' N 'de' y|d 'de' N|N 'de' y", weekdays: "E, D", shortWeekday: "E d 'de' N", styles: "dd/MM/yy|"},
		timePatterns{joiners: ", |, | 'a las' |, ", twelveHours: true, periods: "a.m.|p.m."}, spelling{noDots: true, respelled: map[string]string{"sept": "sep"}}},
	"it-IT": {it.New,
		datePatterns{numeric: "dd/MM/y|dd/MM|MM/y", short: "d N y|d N|N y", weekdays: "E D", styles: "dd/MM/yy|"},
		timePatterns{joiners: ", |, | 'alle ore' ", clock24: "HH:mm|H", zones: "EU"}, spelling{}},
	"pt-BR": {pt.New,
		datePatterns{numeric: "dd/MM/y|dd/MM|MM/y", short: "d 'de' N 'de' y|d 'de' N|N 'de' y", weekdays: "E, D", weekdayDay: "E, D", styles: "dd/MM/y|"},
		timePatterns{joiners: ", |, | 'às' ", weekdayTime: "E, T"}, spelling{}},
	"nl-NL": {nl.New,
		datePatterns{numeric: "d-M-y|d-M|M-y", short: "d N y|d N|N y", weekdays: "E D", styles: "dd-MM-y|"},
		timePatterns{joiners: ", |, | 'om' ", periods: "a.m.|p.m.", zones: "EU"}, spelling{noDots: true}},
	"sv-SE": {sv.New,
		datePatterns{numeric: "y-MM-dd|d/M|y-MM", short: "d N y|d N|N y", weekdays: "E, D|E D", styles: "y-MM-dd|"},
		timePatterns{joiners: " | | 'kl.' ", periods: "fm|em", zones: "EU", minus: "−"}, spelling{}},
	"pl-PL": {pl.New,
		datePatterns{numeric: "d.MM.y|d.MM|MM.y", short: "d N y|d N|L y", weekdays: "E, D", weekdayDay: "E, D", styles: "d.MM.y|"},
		timePatterns{joiners: ", |, | ", weekdayTime: "E, T", zones: "EU"},
		spelling{standalone: "styczeń|luty|marzec|kwiecień|maj|czerwiec|lipiec|sierpień|wrzesień|październik|listopad|grudzień"}},
	"ru-RU": {ru.New,
		datePatterns{numeric: "dd.MM.y|dd.MM|MM.y", short: "d N y г.|d N|L y г.", weekdays: "E, D", weekdayDay: "E, D", styles: "dd.MM.y|"},
		timePatterns{joiners: ", |, | в ", clock24: "HH:mm|H"},
		spelling{standalone: "январь|февраль|март|апрель|май|июнь|июль|август|сентябрь|октябрь|ноябрь|декабрь"}},
	"tr-TR": {tr.New,
		datePatterns{numeric: "dd.MM.y|d/M|MM/y", short: "d N y|d N|N y", weekdays: "D E", weekdayDay: "D E", styles: "d.MM.y|"},
		timePatterns{joiners: " ", clock12: "a H:mm|a H", periods: "ÖÖ|ÖS"}, spelling{}},
	"hi-IN": {hi.New,
		datePatterns{numeric: "d/M/y|d/M|M/y", short: "d N y|d N|N y", weekdays: "E, D", styles: "d/M/yy|"},
		timePatterns{joiners: ", |, | को T बजे", twelveHours: true, periods: "am|pm", zones: "IN"},
		spelling{respelled: map[string]string{"अक्तूबर": "अक्टूबर", "अक्तू॰": "अक्टू॰"}}},
	"ja-JP": {ja.New,
		datePatterns{numeric: "y/M/d|M/d|y/M", short: "y年M月d日|M月d日|y年M月", alone: "y年|M月|d日", weekdays: "D(E)|D(E)|D(E)|DE", weekdayDay: "D(E)", styles: "y/MM/dd|y/MM/dd"},
		timePatterns{joiners: " ", weekdayTime: "T (E)", clock24: "H:mm|H時", clock12: "aH:mm|aH時", cycle12: "h11", periods: "午前|午後", zones: "JP"}, spelling{}},
	"zh-CN": {zh.New,
		datePatterns{numeric: "y/M/d|M/d|y/M", short: "y年M月d日|M月d日|y年M月", alone: "y年|M月|d日", weekdays: "DE", weekdayDay: "DE", styles: "y/M/d|"},
		timePatterns{joiners: " ", weekdayTime: "ET", clock24: "HH:mm|H时", clock12: "aH:mm|aH时", periods: "上午|下午", zoned: "z T"}, spelling{}},
	"ko-KR": {ko.New,
		datePatterns{numeric: "y. M. d.|M. d.|y. M.", short: "y년 N d일|N d일|y년 N", alone: "y년|M월|d일", weekdays: "D (E)|D (E)|D (E)|D E", weekdayDay: "D (E)", styles: "yy. M. d.|y. M. d."},
		timePatterns{joiners: " ", weekdayTime: "(E) T", clock24: "HH:mm|H시", clock12: "a H:mm|a H시", twelveHours: true, periods: "오전|오후"}, spelling{}},
}

// likelyLocale returns a language with its region, or the most likely one.
func likelyLocale(tag language.Tag) string {
	base, _ := tag.Base()
	region, _ := tag.Region()
	return base.String() + "-" + region.String()
}

// matchDateLocale gives the locale itself if it is known, and else the nearest that it inherits from.
func matchDateLocale(tag language.Tag) string {
	if tag.String() == "fr-CA" || tag.String() == "fr-CH" { // They inherit from French, and order or mark a date otherwise.
		return ""
	}
	for ; !tag.IsRoot(); tag = tag.Parent() {
		name := cmp.Or(map[string]string{"en-001": "en-GB", "es-419": "es-MX"}[tag.String()], tag.String())
		if _, ok := dateLocales[likelyLocale(language.Make(name))]; ok {
			return name
		}
	}
	return ""
}

func conventionsOf(tag language.Tag) *conventions {
	locale := dateLocales[likelyLocale(tag)]
	locale.decimal = symbolsOf(tag).decimal
	return &conventions{locale.names(), locale.datePatterns, locale.timePatterns, locale.spelling}
}
