package setupfile

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/itx/itx/internal/wire/value"
)

var expected = map[form]string{
	textForm:     "a string; put quotes around one that starts with { or [, or has \": \"",
	numberForm:   "a number, such as 50 or 0.5",
	integerForm:  "a whole number below 2^53, such as 100",
	booleanForm:  "true or false",
	durationForm: "a duration with its unit, such as 500ms, 90s, 15m, 24h or 3d",
	pathForm:     "a dotted name such as shop.refund, or a list of its parts",
	listForm:     "a list, such as [a, b], or one with a dash before each item",
	mapForm:      "a mapping, with a name before each colon",
	objectForm:   "a mapping of fields",
}

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$`)

func isBoolean(text string) bool {
	return slices.Contains([]string{"true", "True", "TRUE", "false", "False", "FALSE"}, text)
}

// parse reads a scalar as its shape says, whatever YAML would take it for.
func (s *Shape) parse(text string) (any, error) {
	switch s.form {
	case numberForm, integerForm:
		n, err := strconv.ParseFloat(text, 64)
		if err == nil && jsonNumber.MatchString(text) && (s.form == numberForm || n == math.Trunc(n) && math.Abs(n) < 1<<53) {
			return value.Value(strconv.FormatFloat(n, 'f', -1, 64)), nil
		}
	case booleanForm:
		if isBoolean(text) {
			return strings.EqualFold(text, "true"), nil
		}
	case durationForm:
		if ms, ok := Milliseconds(text); ok {
			return formatDuration(ms), nil
		}
	case pathForm:
		if segments := strings.Split(text, "."); !slices.Contains(segments, "") {
			return segments, nil
		}
	default:
		if s.enum != nil && !slices.Contains(s.enum, text) {
			return nil, fmt.Errorf("%.20q is not one of its values%s", text, Suggest(text, s.enum))
		}
		return text, nil
	}
	return nil, errors.New("must be " + expected[s.form])
}

const durationPart = `(\d{1,15}(?:\.\d+)?) ?(ms|s|m|h|d) ?`

var (
	wholeDuration, durationParts = regexp.MustCompile(`^(?:` + durationPart + `)+$`), regexp.MustCompile(durationPart)

	units = map[string]int64{"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
)

// Milliseconds reads a duration such as "1h30m" or "3d".
func Milliseconds(text string) (ms int64, ok bool) {
	var sum float64
	for _, part := range durationParts.FindAllStringSubmatch(text, -1) {
		n, _ := strconv.ParseFloat(part[1], 64) // The pattern has only digits.
		sum += n * float64(units[part[2]])
	}
	return int64(math.Round(sum)), wholeDuration.MatchString(text) && sum < 1<<53
}

func formatDuration(ms int64) string {
	for _, unit := range []string{"d", "h", "m", "s"} {
		if ms%units[unit] == 0 && (unit != "d" || ms > units[unit]) {
			return strconv.FormatInt(ms/units[unit], 10) + unit
		}
	}
	return strconv.FormatInt(ms, 10) + "ms"
}
