package streams_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/services/streams/streamstest"
)

func TestACallOfADurableRunTakesEffectOnce(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		under := func(key string) {
			f.Ctx = auth.With(f.Ctx, &itxv1.Envelope{Grant: auth.From(f.Ctx).GetGrant(), CallKey: key})
		}
		for range 2 {
			under("run/1")
			events := f.Put("/a", streamstest.Inputs("x")[0], streamstest.Keyed("own", "1"), streamstest.Inputs("x")[0])
			assert.Equal(t, []int64{1, 2, 3}, streamstest.OffsetsOf(events))
			assert.Empty(t, events[0].GetIdempotencyKey())
			under("run/2")
			f.MustSchedule("/later", `{"afterMs": 1000}`)
			streamstest.Pass(time.Minute)
		}
		assert.Empty(t, f.Events("/a")[0].GetIdempotencyKey())
		assert.Equal(t, "schedule-set tick", streamstest.TypesOf(f.Events("/later")))
	})
}

func TestWhatATokenInstalledIsListedAndRemoved(t *testing.T) {
	streamstest.InBubble(t, func(t *testing.T, f *streamstest.Fixture) {
		const pulled = `{"receiver": {"pull": true}}`
		f.MustSubscribe("/a", pulled)
		f.MustSchedule("/b", `{"afterMs": 1000}`)
		f.MustSubscribe("/taken-over", pulled)
		f.Ctx = auth.With(f.Ctx, &itxv1.Envelope{Grant: &itxv1.Grant{Kind: auth.Member, Projects: []string{streamstest.Project}, TokenId: "tok_other"}})
		f.MustSubscribe("/taken-over", pulled)
		installed := func(remove bool) (names []string) {
			reply, err := f.Journal.Installed(f.Ctx, &streamsv1.InstalledRequest{Namespace: streamstest.Project, TokenId: "tok_test", Remove: remove})
			require.NoError(t, err)
			for _, one := range reply.GetInstalled() {
				names = append(names, one.GetKind()+" "+one.GetPath())
			}
			return names
		}
		assert.ElementsMatch(t, []string{"subscription /a", "schedule /b"}, installed(true))
		assert.Empty(t, installed(false))
		streamstest.Pass(time.Minute)
		assert.Equal(t, "subscription-configured subscription-removed", streamstest.TypesOf(f.Events("/a")))
		assert.Equal(t, "schedule-set schedule-cancelled", streamstest.TypesOf(f.Events("/b")))
		assert.Equal(t, "subscription-configured", streamstest.TypesOf(f.Events("/taken-over")))
	})
}
