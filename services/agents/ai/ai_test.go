package ai

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/model"
)

// A failing provider refuses each request with a status and a Retry-After, and counts them.
type failing struct {
	status     int
	retryAfter string
	requests   int
}

func (f *failing) Stream(context.Context, *model.Request, *model.Reply) error {
	f.requests++
	return model.Refused(f.status, http.Header{"Retry-After": {f.retryAfter}}, "")
}

func TestAChatIsTriedAgainOnlyIfThatMaySoonSucceed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for provider, requests := range map[*failing]int{
			{status: 503}: chatAttempts, {status: 429, retryAfter: "20"}: chatAttempts, {status: 429, retryAfter: "600"}: 1, {status: 401}: 1,
		} {
			binding := &model.Binding{Provider: provider, IdleTimeout: time.Minute, Timeout: time.Minute}
			_, err := withRetries(t.Context(), func() (*model.Reply, error) { return binding.Ask(t.Context(), new(model.Request), nil) })
			require.Error(t, err)
			assert.Equal(t, requests, provider.requests, provider)
		}
	})
}

func TestABindingNeedsAModel(t *testing.T) {
	m := &Models{Settings: Settings{Bindings: map[string]*model.Binding{"bare": {}}}}
	_, err := m.Binding("bare", "named")
	require.NoError(t, err)
	for name, code := range map[string]errs.Code{"bare": errs.Unavailable, "": errs.Unavailable, "other": errs.NotFound} {
		_, err := m.Binding(name, "")
		assert.True(t, errs.Is(err, code), name)
	}
}
