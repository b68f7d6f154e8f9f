package capnweb

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/internal/wire/value/valuetest"
)

// across sends v from one session to another as a call's argument, and returns what arrives. References go as names.
func across(t *testing.T, v value.Value) (arrived value.Value, err error) {
	sender := NewSession(t.Context(), Config{Main: "ctx_main", SendNames: true})
	receiver := NewSession(t.Context(), Config{
		Main: "ctx_main", ReadName: func(n Name) (value.Value, error) { return n.Value("ctx_main") },
		Call: func(_ context.Context, _ Name, args []value.Value) (value.Value, error) {
			arrived = args[0]
			return "", nil
		},
	})
	if _, err := sender.Start(t.Context(), []string{"take"}, []value.Value{v}); err != nil {
		return "", err
	}
	for _, message := range sender.Take() {
		require.NoError(t, receiver.Receive(message), "the peer would end the session for %s", message)
	}
	synctest.Wait()
	return arrived, nil
}

func TestTheCorpusKeepsItsMeaning(t *testing.T) {
	for _, c := range valuetest.Cases(t) {
		if c.Has(valuetest.Body) && c.Has(valuetest.Reference) {
			continue // A streamed body becomes a pipe, which has tests of its own.
		}
		t.Run(c.Name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				arrived, err := across(t, c.Wire)
				if c.Invalid != "" {
					require.Error(t, err, "it arrived as %s", arrived)
					assert.Contains(t, []errs.Code{errs.BadRequest, errs.LimitExceeded}, errs.From(err).Code)
					return
				}
				require.NoError(t, err)
				assert.Equal(t, valuetest.Meaning(t, c.Wire), valuetest.Meaning(t, arrived))
			})
		})
	}
}

func TestAPathFindsMembersAndItems(t *testing.T) {
	for v, want := range map[value.Value]value.Value{
		`{"1":"first", "\u0031": "last"}`:        `"last"`,
		` [0, [1]]`:                              `[1]`,
		`[0]`:                                    "",
		`"01"`:                                   "",
		`{"$itx":"json","value":[0,{"$itx":2}]}`: `{"$itx":"json","value":{"$itx":2}}`,
		`{"$itx":"object","entries":[["1",2]]}`:  `2`,
		`{"$itx":"date","1":2}`:                  "",
	} {
		got, err := member(v, "1")
		require.NoError(t, err)
		assert.Equal(t, want, got, v)
	}
}

func TestYearsAreWrittenAsInJavaScript(t *testing.T) {
	for ms, want := range map[float64]value.Value{
		-62167219200000: `"0000-01-01T00:00:00.000Z"`, -62198755200000: `"-000001-01-01T00:00:00.000Z"`, 8.64e15: `"+275760-09-13T00:00:00.000Z"`,
	} {
		assert.Equal(t, want, dateText(&ms))
	}
}
