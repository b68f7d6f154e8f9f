package webcrypto

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"math/big"
)

func (r Request) digest(p parameters) []byte {
	h := p.hash().New()
	h.Write(r.Data)
	return h.Sum(nil)
}

func (p parameters) pss() (*rsa.PSSOptions, error) {
	if p.SaltLength < 1 { // Go takes 0 to mean any length.
		return nil, failure("NotSupportedError", "RSA-PSS needs a saltLength of at least 1")
	}
	return &rsa.PSSOptions{SaltLength: p.SaltLength}, nil
}

// An ECDSA signature is r and then s, each of this many bytes.
func scalarSize(key *ecdsa.PublicKey) int { return (key.Params().BitSize + 7) / 8 }

func (r Request) sign(p parameters) ([]byte, error) {
	key, err := x509.ParsePKCS8PrivateKey(r.Key)
	switch key := key.(type) {
	case ed25519.PrivateKey:
		return ed25519.Sign(key, r.Data), nil
	case *ecdsa.PrivateKey:
		a, b, err := ecdsa.Sign(rand.Reader, key, r.digest(p))
		if err != nil {
			return nil, err
		}
		size := scalarSize(&key.PublicKey)
		return append(a.FillBytes(make([]byte, size)), b.FillBytes(make([]byte, size))...), nil
	case *rsa.PrivateKey:
		if p.Name != "RSA-PSS" {
			return rsa.SignPKCS1v15(nil, key, p.hash(), r.digest(p))
		}
		options, err := p.pss()
		if err != nil {
			return nil, err
		}
		return rsa.SignPSS(rand.Reader, key, p.hash(), r.digest(p), options)
	}
	return nil, err
}

func (r Request) verify(p parameters) (bool, error) {
	key, err := x509.ParsePKIXPublicKey(r.Key)
	switch key := key.(type) {
	case ed25519.PublicKey:
		return ed25519.Verify(key, r.Data, r.Extra), nil
	case *ecdsa.PublicKey:
		size := scalarSize(key)
		return len(r.Extra) == 2*size && ecdsa.Verify(key, r.digest(p), new(big.Int).SetBytes(r.Extra[:size]), new(big.Int).SetBytes(r.Extra[size:])), nil
	case *rsa.PublicKey:
		if p.Name != "RSA-PSS" {
			return rsa.VerifyPKCS1v15(key, p.hash(), r.digest(p), r.Extra) == nil, nil
		}
		options, err := p.pss()
		return err == nil && rsa.VerifyPSS(key, p.hash(), r.digest(p), r.Extra, options) == nil, err
	}
	return false, err
}

func (r Request) oaep(p parameters) ([]byte, error) {
	if r.Operation == "encryptPublic" {
		key, err := keyAs[*rsa.PublicKey](x509.ParsePKIXPublicKey, r.Key)
		if err != nil {
			return nil, err
		}
		return rsa.EncryptOAEP(p.hash().New(), rand.Reader, key, r.Data, r.Extra)
	}
	key, err := keyAs[*rsa.PrivateKey](x509.ParsePKCS8PrivateKey, r.Key)
	if err != nil {
		return nil, err
	}
	return rsa.DecryptOAEP(p.hash().New(), nil, key, r.Data, r.Extra)
}

// agree returns the whole secret of ECDH.
func (r Request) agree() ([]byte, error) {
	own, ownErr := keyAs[*ecdsa.PrivateKey](x509.ParsePKCS8PrivateKey, r.Key)
	other, otherErr := keyAs[*ecdsa.PublicKey](x509.ParsePKIXPublicKey, r.Extra)
	if err := errors.Join(ownErr, otherErr); err != nil {
		return nil, err
	}
	private, ownErr := own.ECDH()
	public, otherErr := other.ECDH()
	if err := errors.Join(ownErr, otherErr); err != nil {
		return nil, err
	}
	return private.ECDH(public)
}
