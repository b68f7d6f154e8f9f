package sandbox_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

func in(root, code string) sandbox.Script {
	s := script(code)
	s.Class, s.Root = sandbox.Confined, root
	return s
}

func TestTheScriptThatIsOverItsRootsShareFailsAndNoOther(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{AllMemory: 256 << 20, MemoryWait: time.Millisecond})
	const hog = `async (itx) => { const kept = new ArrayBuffer(60 << 20); await itx.next(); return kept.byteLength }`
	for range 2 { // The second round has room only if the first gave all back.
		w := newWorld(pool, in("loud", hog))
		w.more["next"] = func(ctx context.Context, _ sandbox.Call) (value.Value, error) {
			_, err := newWorld(pool, in("loud", hog)).run.Wait(ctx)
			assert.ErrorContains(t, err, "their share")
			_, err = newWorld(pool, in("quiet", `() => new ArrayBuffer(4 << 20).byteLength`)).run.Wait(ctx)
			assert.NoError(t, err)
			assert.Len(t, pool.Pids(), 2, "each root has a process of its own")
			return "", nil
		}
		w.succeed(t)
	}
}

func TestAPatientScriptWaitsForRoomToStart(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{AllMemory: 1 << 20, Children: 2, MemoryWait: time.Millisecond})
	var finishers []func() error
	for range 4 { // A share can always have so many.
		finishers = append(finishers, park(t, pool, in("loud", `() => 1`)))
	}
	assert.Equal(t, fair.Overloaded, errs.ReasonOf(newWorld(pool, in("loud", `() => 1`)).fail(t, errs.LimitExceeded)))
	newWorld(pool, in("quiet", `() => 1`)).succeed(t)
	newWorld(pool, of(script("").Project, sandbox.Owner)).succeed(t)

	patient, ended := in("loud", `() => 1`), make(chan error)
	patient.Patient = true
	go func() {
		_, err := newWorld(pool, patient).run.Wait(t.Context())
		ended <- err
	}()
	for _, finish := range finishers {
		require.NoError(t, finish())
	}
	require.NoError(t, await(t, ended))
}
