package intl

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

var (
	fixedOffset = regexp.MustCompile(`^([+-])([01]\d|2[0-3])(?::?([0-5]\d))?$`)
	zoneName    = regexp.MustCompile(`^[A-Za-z][\w+/-]{0,60}$`)
	zoneWord    = regexp.MustCompile(`[A-Za-z]+`)
	utcNames    = []string{"UTC", "UCT", "GMT", "GMT0", "GMT+0", "GMT-0", "GREENWICH", "UNIVERSAL", "ZULU"}
)

// loadZone takes an IANA name, in any case if its words are capitalized in the usual way, or an offset.
func loadZone(name string) (*time.Location, error) {
	if slices.Contains(utcNames, strings.TrimPrefix(strings.ToUpper(name), "ETC/")) {
		return time.UTC, nil
	}
	if match := fixedOffset.FindStringSubmatch(name); match != nil {
		hours, _ := strconv.Atoi(match[1] + match[2])
		minutes, _ := strconv.Atoi(match[1] + "0" + match[3])
		return time.FixedZone(fmt.Sprintf("%s%s:%02d", match[1], match[2], max(minutes, -minutes)), hours*3600+minutes*60), nil
	}
	capitalized := zoneWord.ReplaceAllStringFunc(name, func(word string) string {
		if word = strings.ToUpper(word); word == "US" || word == "GMT" {
			return word
		}
		return word[:1] + strings.ToLower(word[1:])
	})
	for _, spelling := range []string{name, capitalized, strings.ToUpper(name)} {
		if zoneName.MatchString(spelling) && spelling != "Local" {
			if zone, err := time.LoadLocation(spelling); err == nil {
				return zone, nil
			}
		}
	}
	return nil, rangeError("Invalid time zone specified: %.80s", name)
}

// A namedZone is an abbreviation of the zone database that, with its offset, means one thing.
type namedZone struct {
	minutes int
	key     string // by which go-playground/locales has its name, if that is not the abbreviation
	area    string // whose languages use the abbreviation
}

var namedZones = map[string]namedZone{
	"HST": {-600, "HAST", "US"}, "AKST": {-540, "", "US"}, "AKDT": {-480, "", "US"}, "PST": {-480, "", "US"}, "PDT": {-420, "", "US"},
	"MST": {-420, "", "US"}, "MDT": {-360, "", "US"}, "CST": {-360, "", "US"}, "CDT": {-300, "", "US"}, "EST": {-300, "", "US"},
	"EDT": {-240, "", "US"}, "AST": {-240, "", "US"}, "ADT": {-180, "", "US"}, "GMT": {0, "", ""}, "BST": {60, "", "GB"},
	"WET": {0, "WEZ", "EU"}, "WEST": {60, "WESZ", "EU"}, "CET": {60, "MEZ", "EU"}, "CEST": {120, "MESZ", "EU"}, "EET": {120, "OEZ", "EU"},
	"EEST": {180, "OESZ", "EU"}, "IST": {330, "", "IN"}, "HKT": {480, "", "HK"}, "JST": {540, "", "JP"}, "AWST": {480, "", "AU"},
	"ACST": {570, "", "AU"}, "ACDT": {630, "", "AU"}, "AEST": {600, "", "AU"}, "AEDT": {660, "", "AU"}, "NZST": {720, "", "AU"}, "NZDT": {780, "", "AU"},
}

// englishZones are the names that go-playground/locales lacks, by abbreviation and offset.
var englishZones = map[string]string{
	"UTC0": "Coordinated Universal Time", "BST60": "British Summer Time", "CST480": "China Standard Time", "KST540": "Korean Standard Time",
}

// zoneText returns the name of t's zone, or its offset if the locale has no name for it.
func (c *conventions) zoneText(t time.Time, style string) string {
	abbreviation, seconds := t.Zone()
	zone, named := namedZones[abbreviation]
	named = named && zone.minutes*60 == seconds
	switch english := englishZones[abbreviation+strconv.Itoa(seconds/60)]; {
	case style == "long" && english != "" && strings.HasPrefix(c.names.Locale(), "en"):
		return english
	case t.Location() == time.UTC && !strings.HasSuffix(style, "Offset"):
		return "UTC"
	case style == "short" && named && strings.Contains(c.zones, zone.area):
		if c.names.Locale() == "de" {
			return cmp.Or(zone.key, abbreviation)
		}
		return abbreviation
	case style == "long" && named:
		// The name is all that differs between a time in this zone and one in a zone with no name.
		in := func(key string) string { return c.names.FmtTimeFull(time.Time{}.In(time.FixedZone(key, 0))) }
		key := cmp.Or(zone.key, abbreviation)
		before, after, _ := strings.Cut(in("?"), "?")
		if name := strings.TrimSuffix(strings.TrimPrefix(in(key), before), after); name != key {
			return name
		}
	}
	return c.offsetText(seconds, strings.HasPrefix(style, "long"))
}

func (c *conventions) offsetText(seconds int, long bool) string {
	sign := "+"
	if seconds < 0 {
		sign, seconds = cmp.Or(c.minus, "-"), -seconds
	}
	text := fmt.Sprintf("%02d:%02d", seconds/3600, seconds/60%60)
	if seconds%60 != 0 {
		text += fmt.Sprintf(":%02d", seconds%60)
	}
	if !long {
		text = strings.TrimPrefix(strings.TrimSuffix(text, ":00"), "0")
	}
	return cmp.Or(c.gmt, "GMT") + sign + text
}
