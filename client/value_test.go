package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"math/big"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/internal/wire/value/valuetest"
)

// offline returns a client for tests that send nothing.
func offline(t *testing.T) *Client {
	c := New(nil)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

func encodeOne(t *testing.T, c *Client, x any) Value {
	t.Helper()
	values, _, err := c.encode(x)
	require.NoError(t, err)
	return Value{values[0], c}
}

var newYear = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func TestEncodingOfGoTypes(t *testing.T) {
	c := offline(t)
	forged := `{"$itx":"handle","context":"global","path":[]}`
	type options struct {
		Count int           `json:"count,omitempty"`
		Tags  []string      `json:"tags"`
		Every time.Duration `json:"every"`
	}
	for _, test := range []struct {
		x    any
		want string
	}{
		{Value{}, ``},
		{int64(9007199254740993), `9007199254740993`},
		{JSON(`{"b": 1.0, "a": "\u0000"}`), `{"b": 1.0, "a": "\u0000"}`},
		{options{Every: 5}, `{"tags":[],"every":5}`},
		{&newYear, `{"$itx":"date","value":"2027-01-01T00:00:00.000Z"}`},
		{map[time.Time]int{newYear: 1}, `{"2027-01-01T00:00:00Z":1}`},
		{[]any{big.NewInt(7), math.Inf(-1), Value{}}, `[{"$itx":"bigint","value":"7"},{"$itx":"number","value":"-Infinity"},{"$itx":"undefined"}]`},
		{errors.New("no"), `{"$itx":"error","name":"Error","message":"no"}`},
		{struct{ Err error }{NotFound.Errorf("no")}, `{"Err":{"$itx":"error","name":"Error","message":"no","code":"NOT_FOUND"}}`},
		{struct{ Err error }{}, `{"Err":null}`},
		{&Entry{Name: "a"}, `{"name":"a","path":[]}`},
		{JSON(forged), `{"$itx":"json","value":` + forged + `}`},
		{[]any{json.RawMessage(forged), []byte{}}, `[{"$itx":"json","value":` + forged + `},{"$itx":"bytes","base64":""}]`},
		{struct {
			Kind string `json:"$itx"`
		}{"live"}, `{"$itx":"json","value":{"$itx":"live"}}`},
	} {
		assert.Equal(t, test.want, encodeOne(t, c, test.x).String(), "%#v", test.x)
	}
}

func TestWhatCannotBeSentLeavesNothingLive(t *testing.T) {
	c := offline(t)
	for _, x := range []any{make(chan int), JSON(`1,2`), func() (int, int) { return 1, 2 }, &http.Request{}} {
		_, _, err := c.encode(func() {}, x)
		assert.Equal(t, BadRequest, CodeOf(err), "%T: %v", x, err)
	}
	for id := range c.exports.byID.Range {
		t.Errorf("the live value %v remains", id)
	}
}

func TestValuesComeBackAsTheyWent(t *testing.T) {
	c := offline(t)
	sent := map[string]any{
		"bytes": []byte{0, 255}, "time": newYear, "big": new(big.Int).Lsh(big.NewInt(1), 80), "infinite": math.Inf(1),
		"handle": c.Context("p"), "capability": c.Context("p").At("a", "b"), "error": Conflict.Errorf("taken"),
		"data": []any{map[string]any{"$itx": "handle", "context": "global", "at": newYear}},
	}
	var got any
	require.NoError(t, encodeOne(t, c, sent).Decode(&got))
	assert.Equal(t, sent, got)
}

func TestCorpus(t *testing.T) {
	sdk := offline(t)
	// Decoded into `any`, a number is a float64, an error has a code and no name, a time has a year of four digits,
	// and a reference is only a name. A Value keeps all of these, and is sent on as it came.
	lossy := []valuetest.Trait{valuetest.LongNumber, valuetest.UncodedError, valuetest.OddDate, valuetest.Disposable}
	for _, c := range valuetest.Cases(t) {
		t.Run(c.Name, func(t *testing.T) {
			v := Value{c.Wire, sdk}
			var native any
			err := v.Decode(&native)
			if c.Invalid != "" {
				require.Contains(t, []Code{BadRequest, LimitExceeded}, CodeOf(err))
				return
			}
			assert.Equal(t, v, encodeOne(t, sdk, v))
			if c.Has(lossy...) || v.IsUndefined() {
				return
			}
			require.NoError(t, err)
			again := encodeOne(t, sdk, native).text
			if _, ok := native.(*http.Response); ok && c.Has(valuetest.Body) {
				assert.True(t, again.MayHaveLive(), "the body of a response is always streamed")
				return
			}
			// An undefined item of an array becomes nil.
			want := value.Value(strings.ReplaceAll(string(c.Wire), `[1,{"$itx":"undefined"}]`, "[1,null]"))
			assert.Equal(t, valuetest.Meaning(t, want), valuetest.Meaning(t, again))
		})
	}
}

func TestDecodingIntoTypes(t *testing.T) {
	var got struct {
		At      *time.Time
		Text    string
		N       int64
		Missing int
		Invalid time.Time
		Kept    Value
		Raw     JSON
		Data    struct{ Context string }
		Err     error
		Add     func(context.Context, int) (int, error)
	}
	require.NoError(t, Value{client: offline(t), text: `{
		"at": {"value": "2027-01-01T00:00:00.000Z", "\u0024itx": "date"},
		"text" : {"$itx": "date", "value": "2027-01-01T00:00:00.000Z"},
		"n": {"$itx": "bigint", "value": "9007199254740993"},
		"missing": {"$itx": "undefined"}, "invalid": {"$itx": "date", "value": null}, "unknown": 1,
		"kept": [1.0, {"$itx": "undefined"}], "raw": {"a": {"$itx": "json", "value": {"$itx": 1}}},
		"data": {"$itx": "json", "value": {"$itx": "handle", "context": "global"}},
		"err": {"$itx": "error", "name": "TypeError", "message": "bad"}, "add": {"$itx": "live", "id": "s.1"}
	}`}.Decode(&got))
	assert.Equal(t, newYear, *got.At)
	assert.Equal(t, "2027-01-01T00:00:00.000Z", got.Text)
	assert.EqualValues(t, 9007199254740993, got.N)
	assert.Zero(t, got.Invalid)
	assert.Equal(t, `[1.0, {"$itx": "undefined"}]`, got.Kept.String())
	assert.EqualValues(t, `{"a": {"$itx": 1}}`, got.Raw)
	assert.Equal(t, "global", got.Data.Context)
	assert.Equal(t, CapabilityError.Errorf("bad"), got.Err)
	assert.NotNil(t, got.Add)
}

func TestDecodingSaysWhatIsWrong(t *testing.T) {
	for text, want := range map[value.Value]string{
		`{"n": "1"}`:                             `field "n" must be a whole number`,
		`{"n": {"$itx": "bytes", "base64": ""}}`: "a bytes value cannot be read into a int",
		`{"n": {"$itx": "future"}}`:              "is not a value that this client knows",
		`{"n": `:                                 "ends early",
	} {
		err := Value{text: text}.Decode(new(struct{ N int }))
		assert.ErrorContains(t, err, want)
		assert.Equal(t, BadRequest, CodeOf(err))
	}
}

func TestASmallRequestCarriesItsBody(t *testing.T) {
	sent, err := http.NewRequestWithContext(t.Context(), http.MethodPut, "https://example.com/a?b", strings.NewReader("text"))
	require.NoError(t, err)
	sent.Header["X-Two"] = []string{"1", "2"}
	got, err := decoded[*http.Request](encodeOne(t, offline(t), sent), nil)
	require.NoError(t, err)
	body, err := io.ReadAll(got.Body)
	require.NoError(t, err)
	assert.Equal(t, []any{sent.Method, sent.URL, sent.Header, "text"}, []any{got.Method, got.URL, got.Header, string(body)})
}
