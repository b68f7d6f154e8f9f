// Package webcrypto does the operations of JavaScript's crypto.subtle with Go's crypto. It keeps nothing: a secret
// key is its bytes, a private key is PKCS #8, and a public key is SPKI. The caller checks each key's usages.
package webcrypto

import (
	"cmp"
	"crypto"
	"crypto/hkdf"
	"crypto/pbkdf2"
	_ "crypto/sha512" // It registers SHA-384 and SHA-512.
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
)

// An Error is thrown as the DOMException with its name.
type Error struct{ Name, Message string }

func (e Error) Error() string { return e.Message }

// ErrorName returns Name.
func (e Error) ErrorName() string { return e.Name }

func failure(name, format string, args ...any) error {
	return Error{name, fmt.Sprintf(format, args...)}
}

// Hashes are the hash functions, by their names in WebCrypto. Only digests and HMAC may use those that it lacks.
var Hashes = map[string]crypto.Hash{
	"SHA-1": crypto.SHA1, "SHA-256": crypto.SHA256, "SHA-384": crypto.SHA384, "SHA-512": crypto.SHA512,
	"MD5": crypto.MD5, "SHA-224": crypto.SHA224,
}

// The limits bound work that cannot be interrupted.
const (
	maxIterations   = 2_000_000 // for all of PBKDF2's blocks together
	maxDerivedBytes = 64 << 10
)

// A Request is one operation.
type Request struct {
	Operation  string
	Parameters string // the JSON of an algorithm's members that are not bytes
	Key, Data  []byte
	Nonce      []byte // an iv, a counter or a salt
	Extra      []byte // additional data, a label, info, a signature to verify, or the other party's public key
}

type parameters struct {
	Name       string `json:"name"`
	Hash       string `json:"hash"`
	Curve      string `json:"namedCurve"`
	Format     string `json:"format"`
	Bits       int    `json:"length"`
	TagBits    int    `json:"tagLength"`
	SaltLength int    `json:"saltLength"`
	Iterations int    `json:"iterations"`
	Modulus    int    `json:"modulusLength"`
}

func (p parameters) hash() crypto.Hash { return cmp.Or(Hashes[p.Hash], crypto.SHA256) }

// Varies reports whether the operation may give another result if it is done again.
func (r Request) Varies() bool {
	return r.Operation == "generate" || r.Operation == "sign" || r.Operation == "encryptPublic"
}

// Do returns the operation's result. Its error is an [Error].
func (r Request) Do() ([]byte, error) {
	var p parameters
	if err := json.Unmarshal([]byte(r.Parameters), &p); err != nil {
		return nil, failure("TypeError", "an algorithm's lengths and counts must be whole numbers")
	}
	result, err := r.do(p)
	if _, named := errors.AsType[Error](err); err != nil && !named {
		return nil, failure("OperationError", "%s failed: %v", p.Name, err)
	}
	return result, err
}

func (r Request) do(p parameters) ([]byte, error) {
	switch r.Operation {
	case "generate":
		return generate(p)
	case "import":
		return importKey(p, r.Data)
	case "export":
		return exportKey(p, r.Key)
	case "sign":
		return r.sign(p)
	case "verify":
		valid, err := r.verify(p)
		if valid {
			return []byte{1}, err
		}
		return nil, err
	case "derive":
		return r.derive(p)
	case "encryptPublic", "decryptPrivate":
		return r.oaep(p)
	}
	return r.aes(p, r.Operation == "encrypt")
}

func (r Request) derive(p parameters) ([]byte, error) {
	size := p.Bits / 8
	switch {
	case p.Name == "ECDH":
		return r.agree()
	case p.Bits < 0 || p.Bits%8 != 0 || size > maxDerivedBytes:
		return nil, fmt.Errorf("the length must be a multiple of 8, up to %d", 8*maxDerivedBytes)
	case size == 0:
		return nil, nil
	case p.Name == "HKDF":
		return hkdf.Key(p.hash().New, r.Key, r.Nonce, string(r.Extra), size)
	case p.Iterations < 1:
		return nil, errors.New("iterations must be positive")
	case p.Iterations > maxIterations/((size-1)/p.hash().Size()+1):
		return nil, failure("NotSupportedError", "PBKDF2 may take at most %d iterations, for all its blocks together", maxIterations)
	}
	return pbkdf2.Key(p.hash().New, string(r.Key), r.Nonce, p.Iterations, size)
}
