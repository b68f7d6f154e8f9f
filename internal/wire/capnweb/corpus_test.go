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
				if c.Invalid != "" || c.Has(valuetest.Deep) {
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
