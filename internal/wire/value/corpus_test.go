package value_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/internal/wire/value/valuetest"
)

// recode reads each tagged object of v with this package's type for its kind, and writes it again.
func recode(v value.Value) (value.Value, error) {
	return v.Rewrite(func(kind value.Kind, tag value.Value) (value.Value, error) {
		switch kind {
		case value.KindBytes:
			data, err := tag.Bytes()
			return value.OfBytes(data), err
		case value.KindHandle:
			return written(tag.Handle())
		case value.KindLive:
			return written(tag.Live())
		case value.KindRequest:
			return written(tag.Request())
		case value.KindResponse:
			return written(tag.Response())
		case value.KindUndefined, value.KindNumber, value.KindBigInt, value.KindDate, value.KindError, value.KindJSON:
			return tag, nil
		}
		return "", errs.BadRequest.Errorf("unknown kind") // The package passes these on, for the receiver to refuse.
	})
}

func written[T interface{ Value() value.Value }](x T, err error) (value.Value, error) {
	return x.Value(), err
}

func TestCorpus(t *testing.T) {
	for _, c := range valuetest.Cases(t) {
		t.Run(c.Name, func(t *testing.T) {
			if c.Invalid == "json" {
				require.True(t, errs.Is(c.Wire.Check(), errs.BadRequest))
				return
			}
			require.NoError(t, c.Wire.Check())
			plain, plainErr := c.Wire.Plain()
			again, err := recode(c.Wire)
			if c.Invalid != "" {
				require.True(t, err != nil || plainErr != nil)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, valuetest.Meaning(t, c.Wire), valuetest.Meaning(t, again))
			assert.Equal(t, c.Kind, c.Wire.Kind())
			assert.Equal(t, c.Kind == value.KindUndefined, c.Wire.IsUndefined())
			assert.Equal(t, c.Plain, plain)
			assert.Equal(t, c.Plain == "", plainErr != nil)

			items, err := value.Array(c.Wire, c.Wire).Items()
			require.NoError(t, err)
			assert.Equal(t, []value.Value{c.Wire, c.Wire}, items)
		})
	}
}

func TestMeaningTellsValuesApart(t *testing.T) {
	for _, pair := range [][2]value.Value{
		{`0`, `-0`}, {`9007199254740993`, `9007199254740992`}, {`1`, `"1"`}, {`null`, ``},
		{`{"$itx":"live","id":"a.b"}`, `{"$itx":"json","value":{"$itx":"live","id":"a.b"}}`},
		{`{"$itx":"live","id":"a.b"}`, `{"$itx":"live","id":"a.b","disposable":true}`},
	} {
		assert.NotEqual(t, valuetest.Meaning(t, pair[0]), valuetest.Meaning(t, pair[1]), pair)
	}
}
