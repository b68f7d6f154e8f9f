package webcrypto

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"math/big"
	"slices"

	josecipher "github.com/go-jose/go-jose/v4/cipher"
)

var errDecrypt = errors.New("the key or the data is wrong")

func (r Request) aes(p parameters, encrypt bool) ([]byte, error) {
	block, err := aes.NewCipher(r.Key)
	switch {
	case err != nil:
		return nil, err
	case p.Name == "AES-GCM":
		return r.gcm(block, p.TagBits, encrypt)
	case p.Name == "AES-KW" && len(r.Data) < 16:
		return nil, errors.New("the data must have at least 16 bytes")
	case p.Name == "AES-KW" && encrypt:
		return josecipher.KeyWrap(block, r.Data)
	case p.Name == "AES-KW":
		return josecipher.KeyUnwrap(block, r.Data)
	case len(r.Nonce) != aes.BlockSize:
		return nil, errors.New("the iv or the counter must have 16 bytes")
	case p.Name == "AES-CTR":
		return r.ctr(block, p.Bits)
	}
	return r.cbc(block, encrypt)
}

func (r Request) gcm(block cipher.Block, tagBits int, encrypt bool) ([]byte, error) {
	const usualNonce, usualTag = 12, 128
	var mode cipher.AEAD
	var err error
	switch {
	case tagBits == 0 || tagBits == usualTag:
		mode, err = cipher.NewGCMWithNonceSize(block, len(r.Nonce))
	case len(r.Nonce) != usualNonce || tagBits < 96 || tagBits%8 != 0:
		err = failure("NotSupportedError", "an AES-GCM tag must have 128 bits, or with an iv of 12 bytes at least 96")
	default:
		mode, err = cipher.NewGCMWithTagSize(block, tagBits/8)
	}
	if err != nil {
		return nil, err
	}
	if encrypt {
		return mode.Seal(nil, r.Nonce, r.Data, r.Extra), nil
	}
	return mode.Open(nil, r.Nonce, r.Data, r.Extra)
}

// ctr counts in only the last bits of the block, which wrap to zero.
func (r Request) ctr(block cipher.Block, bits int) ([]byte, error) {
	if bits < 1 || bits > 128 {
		return nil, errors.New("the counter's length must be from 1 to 128")
	}
	period, start := new(big.Int).Lsh(big.NewInt(1), uint(bits)), new(big.Int).SetBytes(r.Nonce)
	blocks, count := big.NewInt(int64((len(r.Data)+aes.BlockSize-1)/aes.BlockSize)), new(big.Int).Mod(start, period)
	if blocks.Cmp(period) > 0 {
		return nil, errors.New("the counter would repeat")
	}
	out, first := make([]byte, len(r.Data)), len(r.Data)
	if left := period.Sub(period, count); left.Cmp(blocks) < 0 {
		first = int(left.Int64()) * aes.BlockSize
	}
	cipher.NewCTR(block, r.Nonce).XORKeyStream(out, r.Data[:first])
	cipher.NewCTR(block, start.Sub(start, count).FillBytes(make([]byte, aes.BlockSize))).XORKeyStream(out[first:], r.Data[first:])
	return out, nil
}

func (r Request) cbc(block cipher.Block, encrypt bool) ([]byte, error) {
	padding := func(size int) []byte { return bytes.Repeat([]byte{byte(size)}, size) } //nolint:gosec // At most a block.
	if encrypt {
		out := slices.Concat(r.Data, padding(aes.BlockSize-len(r.Data)%aes.BlockSize))
		cipher.NewCBCEncrypter(block, r.Nonce).CryptBlocks(out, out)
		return out, nil
	}
	if len(r.Data) == 0 || len(r.Data)%aes.BlockSize != 0 {
		return nil, errDecrypt
	}
	out := make([]byte, len(r.Data))
	cipher.NewCBCDecrypter(block, r.Nonce).CryptBlocks(out, r.Data)
	size := int(out[len(out)-1])
	if size == 0 || size > aes.BlockSize || !bytes.HasSuffix(out, padding(size)) {
		return nil, errDecrypt
	}
	return out[:len(out)-size], nil
}
