package door_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/gateway/door"
	"github.com/itx/itx/gateway/door/doortest"
	"github.com/itx/itx/internal/wire/admission"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
)

func TestAnErrorIsJSONWithItsStatusAndNoInternalText(t *testing.T) {
	failing := func(err error) *httptest.ResponseRecorder {
		return doortest.Do(door.Handler(func(http.ResponseWriter, *http.Request) error { return err }), "GET /", "")
	}
	w := failing(errs.Unauthenticated.Errorf("who"))
	assert.Equal(t, http.StatusUnauthorized, w.Code)
	assert.Equal(t, "Bearer", w.Header().Get("WWW-Authenticate"))
	assert.JSONEq(t, `{"code":"UNAUTHENTICATED","message":"who"}`, w.Body.String())

	w = failing(errors.New("private"))
	assert.Equal(t, http.StatusInternalServerError, w.Code)
	assert.NotContains(t, w.Body.String(), "private")
}

func TestReadKeepsToItsLimit(t *testing.T) {
	const limit = 1 << 20
	env, _ := doortest.Env(t)
	for name, c := range map[string]struct {
		sent, declared int
		want           errs.Code
	}{
		"at the limit":              {limit, limit, ""},
		"at the limit, chunked":     {limit, -1, ""},
		"over the limit":            {limit + 1, limit + 1, errs.LimitExceeded},
		"over the limit, chunked":   {limit + 1, -1, errs.LimitExceeded},
		"shorter than it is stated": {5, 6, errs.BadRequest},
	} {
		r := doortest.Request("POST /", strings.Repeat("x", c.sent))
		r.ContentLength = int64(c.declared)
		body, done, err := env.Budget.Read(httptest.NewRecorder(), r, limit, door.Named("a"))
		done()
		if c.want == "" {
			require.NoError(t, err, name)
			assert.Len(t, body, c.sent, name)
		} else {
			assert.True(t, errs.Is(err, c.want), "%s: %v", name, err)
		}
	}
}

func TestALargeBodyWithABadTokenIsNotRead(t *testing.T) {
	env, _ := doortest.Env(t)
	r := doortest.Request("POST /", "")
	r.ContentLength, r.Body = admission.SmallMessage+1, io.NopCloser(iotest.ErrReader(errors.New("it was read")))
	_, done, err := env.Budget.ReadText(door.CallContext(r, "Bearer bad"), httptest.NewRecorder(), r)
	done()
	assert.True(t, errs.Is(err, errs.Unauthenticated), err)
}

func TestAFullShareHoldsUpOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env, _ := doortest.Env(t)
		reserve := func(share string) (func(), error) {
			return env.Budget.Reserve(t.Context(), -1, limits.MessageBytes, door.Named(share))
		}
		var release func()
		for range 3 {
			var err error
			release, err = reserve("a")
			require.NoError(t, err)
		}
		_, err := reserve("a")
		require.Error(t, err)
		_, err = reserve("b")
		require.NoError(t, err)
		release()
		_, err = reserve("a")
		require.NoError(t, err)
	})
}
