package runs

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/runs/trace"
)

const (
	// keyPurpose is the one whose seals egress can open after the master key has been rotated.
	keyPurpose = "run keys"
	// sealWithin bounds the wait for egress, and sealAgainAfter is how long runs then go without it.
	sealWithin     = 5 * time.Second
	sealAgainAfter = 5 * time.Second
)

// keys gives runs their secrets. All that begin on one replica derive theirs from one root, which only egress can unseal.
type keys struct {
	vault egressv1.VaultServiceClient
	roots *resident.Memo[string, []byte] // by their sealed form

	mu           sync.Mutex
	root, sealed []byte
	tried        time.Time
}

func newKeys(vault egressv1.VaultServiceClient) *keys {
	k := &keys{vault: vault, roots: resident.NewMemo[string, []byte](1024, time.Hour), root: make([]byte, 32)}
	_, _ = rand.Read(k.root) // It does not fail.
	return k
}

// of returns a run's key. If the run has never had a VM, it puts a root in its record, unless none can be sealed.
func (k *keys) of(ctx context.Context, record *registryv1.RunRecord) (trace.Key, error) {
	key := trace.Key{Root: k.root, Run: record.GetId()}
	if len(record.GetSealedKey()) == 0 {
		if record.GetEpoch() == 0 {
			record.SealedKey = k.seal(ctx)
		}
		return key, nil
	}
	var err error
	key.Root, err = k.roots.Get(string(record.GetSealedKey()), func() ([]byte, error) {
		opened, err := k.vault.Unseal(ctx, &egressv1.UnsealRequest{Purpose: keyPurpose, Sealed: record.GetSealedKey()})
		return opened.GetData(), err
	})
	if errs.Is(err, errs.Forbidden) {
		err = errs.Conflict.Errorf("the run's seed is sealed with a master key that this server lacks")
	}
	return key, err
}

func (k *keys) seal(ctx context.Context) []byte {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.sealed == nil && time.Since(k.tried) > sealAgainAfter {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sealWithin)
		defer cancel()
		reply, _ := k.vault.Seal(ctx, &egressv1.SealRequest{Purpose: keyPurpose, Data: k.root}) // The run says that it cannot be resumed.
		k.sealed, k.tried = reply.GetSealed(), time.Now()
	}
	return k.sealed
}
