package seal

import (
	"context"
	"maps"
	"strings"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/bulk"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/errs"
)

// RunKeys is the purpose under which the registry seals the seeds of runs. They are sealed with [Keys.Keep].
const RunKeys = "run keys"

const (
	// carriedPrefix starts the records of the global namespace that have the lasting keys of earlier master keys.
	carriedPrefix  = "keyring/lasting/"
	carriedPurpose = "lasting key"
)

var errForeign error = errs.Forbidden.Errorf("the seal is not this server's")

// Keep seals data that stays in the store, and must outlast the master key. Its key opens no secret and no link.
func (k *Keys) Keep(purpose string, data []byte) []byte {
	return cipherOf(k.lasting[k.current]).Seal(nil, nil, data, []byte(purpose))
}

// Recover returns what [Keys.Keep] sealed for a purpose, under one of k or a master key that was carried over.
func (k *Keys) Recover(ctx context.Context, journal processor.Journal, purpose string, sealed []byte) ([]byte, error) {
	open := func(keys map[string][]byte) ([]byte, error) {
		for _, key := range keys {
			if data, err := cipherOf(key).Open(nil, nil, sealed, []byte(purpose)); err == nil {
				return data, nil
			}
		}
		return nil, errForeign
	}
	if data, err := open(k.lasting); err == nil {
		return data, nil
	}
	carried, err := k.carried(ctx, journal)
	if err != nil {
		return nil, err
	}
	return open(carried)
}

// carried returns the stored lasting keys, but for those that a lost master key sealed.
func (k *Keys) carried(ctx context.Context, journal processor.Journal) (map[string][]byte, error) {
	keys := map[string][]byte{}
	for record, err := range (bulk.Reader{Journal: journal, Namespace: ident.Global}).Scan(ctx, carriedPrefix) {
		if err != nil {
			return nil, err
		}
		if key, err := k.Unwrap(carriedPurpose, record.GetValue()); err == nil {
			keys[strings.TrimPrefix(record.GetKey(), carriedPrefix)] = key
		}
	}
	return keys, nil
}

// CarryOver stores the lasting keys of all earlier master keys under the current one, by a commit to a global stream.
func (k *Keys) CarryOver(ctx context.Context, journal processor.Journal, path string) error {
	keys, err := k.carried(ctx, journal)
	if err != nil {
		return err
	}
	maps.Copy(keys, k.lasting)
	if delete(keys, k.current); len(keys) == 0 {
		return nil
	}
	commit := &streamsv1.CommitRequest{Namespace: ident.Global, Path: path, Essential: true}
	for id, key := range keys {
		commit.Records = append(commit.Records, &streamsv1.Record{Key: carriedPrefix + id, Value: k.Wrap(carriedPurpose, key)})
	}
	_, err = journal.Commit(ctx, commit)
	return err
}
