// Package seal encrypts the material of secrets with the master key.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	keyBytes = 32
	idBytes  = 6
)

// Keys are the master key, which seals, and the old ones, which only open.
type Keys struct {
	current string
	ciphers map[string]cipher.AEAD
	// lasting has the keys of [Keys.Keep], by the same ids.
	lasting map[string][]byte
}

// NewKeys derives a cipher and an id from each key.
func NewKeys(current []byte, old ...[]byte) (*Keys, error) {
	k := &Keys{ciphers: map[string]cipher.AEAD{}, lasting: map[string][]byte{}}
	for _, master := range append([][]byte{current}, old...) {
		if len(master) != keyBytes {
			return nil, fmt.Errorf("a master key must have %d bytes, and this one has %d", keyBytes, len(master))
		}
		derived, err := hkdf.Key(sha256.New, master, nil, "itx secrets", keyBytes+idBytes)
		if err != nil {
			return nil, err
		}
		id := "key_" + hex.EncodeToString(derived[keyBytes:])
		k.ciphers[id] = cipherOf(derived[:keyBytes])
		if k.lasting[id], err = hkdf.Key(sha256.New, master, nil, "itx lasting", keyBytes); err != nil {
			return nil, err
		}
		if k.current == "" {
			k.current = id
		}
	}
	return k, nil
}

func cipherOf(key []byte) cipher.AEAD {
	block, _ := aes.NewCipher(key) // The key has a valid size.
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// Current returns the id of the key that seals. An id tells nothing of its key.
func (k *Keys) Current() string { return k.current }

// Has reports whether the key with an id is among k.
func (k *Keys) Has(id string) bool { return k.ciphers[id] != nil }

// Seal puts material in a record, bound to the project and to all that the record says of where it may go.
func (k *Keys) Seal(project string, record *egressv1.SecretRecord, material *egressv1.Material) error {
	plain, err := proto.Marshal(material)
	record.KeyId, record.Sealed = k.current, k.ciphers[k.current].Seal(nil, nil, plain, binding(project, record.GetSecret()))
	return err
}

// Open returns the material of a record. It fails if anything that the material is bound to has changed.
func (k *Keys) Open(project string, record *egressv1.SecretRecord) (*egressv1.Material, error) {
	path := record.GetSecret().GetPath()
	if !k.Has(record.GetKeyId()) {
		return nil, errs.Unavailable.Errorf("the secret %s is sealed with the master key %s, which this server lacks; start it with that key, or set the secret again", path, record.GetKeyId())
	}
	plain, err := k.ciphers[record.GetKeyId()].Open(nil, nil, record.GetSealed(), binding(project, record.GetSecret()))
	if err != nil {
		return nil, errs.Internal.Errorf("the record of the secret %s was changed in the store, and cannot be opened; set the secret again", path)
	}
	material := new(egressv1.Material)
	return material, proto.Unmarshal(plain, material)
}

// Wrap seals data that is handed out. The leading zero byte keeps it from being opened as a secret's material.
func (k *Keys) Wrap(purpose string, data []byte) []byte {
	return k.ciphers[k.current].Seal(nil, nil, data, []byte("\x00"+purpose))
}

// Unwrap returns what [Keys.Wrap] sealed for a purpose, with any of the keys.
func (k *Keys) Unwrap(purpose string, sealed []byte) ([]byte, error) {
	for _, key := range k.ciphers {
		if data, err := key.Open(nil, nil, sealed, []byte("\x00"+purpose)); err == nil {
			return data, nil
		}
	}
	return nil, errForeign
}

// binding returns the additional authenticated data of a secret. It is part of the stored format.
func binding(project string, s *egressv1.Secret) (bound []byte) {
	refresh, account := s.GetRefresh(), s.GetAccount()
	lists := [][]string{
		{project, s.GetPath(), s.GetContext(), s.GetAbsolutePath()},
		s.GetOrigins(), s.GetPlaces(), s.GetSharedWith(),
		{refresh.GetTokenUrl(), refresh.GetClientId(), refresh.GetClientSecret(), refresh.GetClientAuth()},
		refresh.GetScopes(),
	}
	// These are left out if all are empty, as they are in stored format 1.
	more := []string{refresh.GetParams(), refresh.GetGrant(), refresh.GetSubject(), refresh.GetIssuer(), account.GetAuthorizeUrl(), account.GetParams()}
	if signing := s.GetAws(); signing != nil {
		more = append(more, "aws", signing.GetRegion(), signing.GetService())
	}
	if strings.Join(more, "") != "" {
		lists = append(lists, more)
	}
	for _, list := range lists {
		bound = binary.AppendUvarint(bound, uint64(len(list)))
		for _, text := range list {
			bound = append(binary.AppendUvarint(bound, uint64(len(text))), text...)
		}
	}
	return bound
}
