package webcrypto

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"math/big"
	"strings"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
)

// The limits bound work that cannot be interrupted.
const (
	maxGeneratedBits = 4096
	maxKeyBytes      = 8 << 10 // of any format; a private JWK of 8,192 bits fits
	maxModulusBits   = 8192
)

var curves = map[string]elliptic.Curve{"P-256": elliptic.P256(), "P-384": elliptic.P384(), "P-521": elliptic.P521()}

// A description is the result of generate and import, as JSON.
type description struct {
	Private  []byte `json:"private,omitzero"`
	Public   []byte `json:"public"`
	Modulus  int    `json:"modulusLength,omitzero"`
	Exponent []byte `json:"publicExponent,omitzero"`
}

func generate(p parameters) ([]byte, error) {
	var key any
	var err error
	switch {
	case p.Name == "Ed25519":
		_, key, err = ed25519.GenerateKey(rand.Reader)
	case curves[p.Curve] != nil:
		key, err = ecdsa.GenerateKey(curves[p.Curve], rand.Reader)
	case p.Modulus > maxGeneratedBits:
		err = failure("NotSupportedError", "an RSA key that is made here may have at most %d bits", maxGeneratedBits)
	default:
		key, err = rsa.GenerateKey(rand.Reader, p.Modulus)
	}
	if err != nil {
		return nil, err
	}
	return describe(p, key)
}

func importKey(p parameters, data []byte) ([]byte, error) {
	key, err := parse(p, data)
	if err != nil {
		return nil, failure("DataError", "the data is not a valid %s key in the format %s: %v", p.Name, p.Format, err)
	}
	return describe(p, key)
}

func parse(p parameters, data []byte) (any, error) {
	switch {
	case len(data) > maxKeyBytes:
		return nil, errors.New("it is too long")
	case p.Format == "pkcs8":
		return x509.ParsePKCS8PrivateKey(data)
	case p.Format == "spki":
		return x509.ParsePKIXPublicKey(data)
	case p.Format == "jwk":
		var jwk jose.JSONWebKey
		err := jwk.UnmarshalJSON(data)
		return jwk.Key, err
	case curves[p.Curve] != nil:
		return ecdsa.ParseUncompressedPublicKey(curves[p.Curve], data)
	case len(data) == ed25519.PublicKeySize:
		return ed25519.PublicKey(data), nil
	}
	return nil, errors.New("its length is wrong")
}

// describe checks that a key is of the algorithm.
func describe(p parameters, key any) (_ []byte, err error) {
	var d description
	if private, ok := key.(crypto.Signer); ok {
		if d.Private, err = x509.MarshalPKCS8PrivateKey(key); err != nil {
			return nil, failure("DataError", "the private key is not valid: %v", err)
		}
		key = private.Public()
	}
	fits := false
	switch key := key.(type) {
	case *rsa.PublicKey:
		d.Modulus, d.Exponent = key.N.BitLen(), big.NewInt(int64(key.E)).Bytes()
		fits = strings.HasPrefix(p.Name, "RSA") && d.Modulus <= maxModulusBits
	case *ecdsa.PublicKey:
		fits = key.Curve == curves[p.Curve]
	case ed25519.PublicKey:
		fits = p.Name == "Ed25519"
	}
	if !fits {
		return nil, failure("DataError", "the key is not one that %s can use", strings.TrimSpace(p.Name+" "+p.Curve))
	}
	if d.Public, err = x509.MarshalPKIXPublicKey(key); err != nil {
		return nil, err
	}
	return json.Marshal(d)
}

// exportKey returns a key as a JWK, or a public one in the raw format.
func exportKey(p parameters, der []byte) ([]byte, error) {
	key, err := x509.ParsePKIXPublicKey(der)
	if err != nil {
		key, err = x509.ParsePKCS8PrivateKey(der)
	}
	if err != nil {
		return nil, err
	}
	if p.Format == "jwk" {
		return jose.JSONWebKey{Key: key}.MarshalJSON()
	}
	switch key := key.(type) {
	case *ecdsa.PublicKey:
		return key.Bytes()
	case ed25519.PublicKey:
		return key, nil
	}
	return nil, failure("NotSupportedError", "this key cannot be exported in the format %s", p.Format)
}

// keyAs parses a key that must have a type.
func keyAs[T any](parse func([]byte) (any, error), der []byte) (T, error) {
	parsed, err := parse(der)
	key, ok := parsed.(T)
	if err == nil && !ok {
		err = errors.New("the key is of another algorithm")
	}
	return key, err
}
