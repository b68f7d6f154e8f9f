package trace

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
)

// A Key is the secret of one run. Its seed derives from it, and it seals the credentials in its trace.
type Key struct {
	// Root is shared by many runs, and is stored only sealed.
	Root []byte
	Run  string
}

func (k Key) derive(purpose string) []byte {
	mac := hmac.New(sha256.New, k.Root)
	mac.Write([]byte(purpose + "\x00" + k.Run))
	return mac.Sum(nil)
}

// Seed returns the seed of the run's random values.
func (k Key) Seed() []byte { return k.derive("seed") }

func (k Key) cipher() cipher.AEAD {
	block, _ := aes.NewCipher(k.derive("seal")) // The key has a valid size.
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// Seal hides an outcome's result.
func (k Key) Seal(outcome *registryv1.TraceOutcome) {
	outcome.Sealed, outcome.Result = k.cipher().Seal(nil, nil, []byte(outcome.GetResult()), nil), ""
}

// Open undoes Seal in each of the entries.
func (k Key) Open(entries []*registryv1.TraceEntry) error {
	for _, entry := range entries {
		if outcome := entry.GetOutcome(); len(outcome.GetSealed()) > 0 {
			result, err := k.cipher().Open(nil, nil, outcome.GetSealed(), nil)
			if err != nil {
				return errs.BadRequest.Errorf("the trace is damaged: the outcome of call %d cannot be opened", outcome.GetNumber())
			}
			outcome.Sealed, outcome.Result = nil, string(result)
		}
	}
	return nil
}
