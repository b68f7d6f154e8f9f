package condition_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/text/condition"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

func compile(t *testing.T, source string) (*condition.Condition, error) {
	t.Helper()
	language, err := condition.NewLanguage("x", "unused")
	require.NoError(t, err)
	return language.Compile(source)
}

func given(t *testing.T, x value.Value) condition.Variables {
	return condition.Variables{
		"x":      condition.JSON(func() value.Value { return x }),
		"unused": condition.JSON(func() value.Value { t.Error("a variable that is not used was made"); return "" }),
	}
}

func TestConditions(t *testing.T) {
	const holds, fails, doesNotApply = "holds", "fails", "does not apply"
	const x = `{"n": 9007199254740993, "price": 10.5, "whole": 2.0, "huge": 1e400, "tags": ["a"], "none": null, "twice": 1, "twice": 2,
		"deep": [[], {}, {"\u0061": [false, -0, 1E2, 9223372036854775808, "\n"]}]}`
	for source, want := range map[string]string{
		`x.n == 9007199254740993`:         holds,
		`x.n == 9007199254740992`:         fails,
		`x.price > 10 && x.whole == 2`:    holds,
		`x.huge > 100`:                    holds,
		`"a" in x.tags && x.none == null`: holds,
		`x.deep == [[], {}, {"a": [false, 0, 100.0, 9223372036854775808.0, "\n"]}]`: holds,
		`x.twice == 2`:               holds,
		`x.?missing.orValue(0) == 0`: holds,
		`has(x.missing)`:             fails,
		`x.missing > 1`:              doesNotApply,
		`x.tags > 1`:                 doesNotApply,
		`x.price`:                    doesNotApply,
	} {
		c, err := compile(t, source)
		require.NoError(t, err)
		got, err := c.Test(given(t, x))
		assert.Equal(t, want == holds, got, source)
		assert.Equal(t, want == doesNotApply, err != nil, source)
	}
}

func TestAnAbsentOrMalformedVariableIsNull(t *testing.T) {
	c, err := compile(t, "x == null")
	require.NoError(t, err)
	for _, text := range []value.Value{"", "null", "[1,", "[1}", `{"a":`, `{"a":1,}`, "1 2", "]"} {
		holds, err := c.Test(given(t, text))
		require.NoError(t, err)
		assert.True(t, holds, text)
	}
}

func TestWhatIsNoConditionIsRefused(t *testing.T) {
	for source, words := range map[string]string{`x >`: "1:4", `y.a`: "'y'", `"text"`: "true or false", `"a".matches("(")`: "regexp"} {
		_, err := compile(t, source)
		require.ErrorContains(t, err, words)
		assert.True(t, errs.Is(err, errs.BadRequest))
	}
}

func TestACostlyConditionIsStopped(t *testing.T) {
	c, err := compile(t, `x.all(a, x.all(b, x.all(c, x.all(d, a + b + c + d == 0))))`)
	require.NoError(t, err)
	zeros := given(t, value.Value("["+strings.Repeat("0,", 200)+"0]"))
	_, err = c.Selects(zeros)
	assert.True(t, errs.Is(err, errs.LimitExceeded), err)
	_, err = c.Test(zeros)
	assert.True(t, errs.Is(err, errs.LimitExceeded), err)
}

func TestKeysThatAnotherProgramMightReadOtherwise(t *testing.T) {
	for _, c := range []struct {
		source, data string
		misread      bool
	}{
		{`x.amount > 50`, `{"amount":1,"note":{"Amount":2},"list":[{"a":1},{"a":2}]}`, false},
		{`x.amount > 50`, `{"amount":1,"Amount":1000}`, true},
		{`x.amount > 50`, `{"amount":1000,"amount":1}`, true},
		{`x.amount > 50`, `{"amount":1,"\u0061MOUNT":1000}`, true},
		{`x.sum > 50`, `{"sum":1,"ſum":1000}`, true},
		{`has(x.amount) && x.amount > 50`, `{"Amount":1000}`, true},
		{`"amount" in x && x.size() > 0`, `{"Amount":1000}`, true},
		{`x[0].?order["total"].orValue(0) > 50`, `[{"order":{"TOTAL":1000}}]`, true},
		{`x.exists(line, has(line.price) && line.price > 50)`, `[{"Price":1000}]`, true},
		{`x.amount > 50`, `7`, false},
	} {
		compiled, err := compile(t, c.source)
		require.NoError(t, err)
		assert.Equal(t, c.misread, compiled.Misread("x", value.Value(c.data)) != nil, "%s of %s", c.source, c.data)
	}
}
