package frame

import (
	"crypto/sha256"
	"encoding/binary"
	"io"
)

// A Digest stands for the fields of a Call frame.
type Digest [16]byte

// DigestOf returns the digest of a call.
func DigestOf(fields []string) Digest {
	hash := sha256.New()
	var buffer [sha256.Size]byte
	for _, field := range fields {
		hash.Write(binary.AppendUvarint(buffer[:0], uint64(len(field))))
		_, _ = io.WriteString(hash, field) // A hash does not fail.
	}
	return Digest(hash.Sum(buffer[:0]))
}

// AppendItem appends an item to a list that is one field.
func AppendItem(list, item []byte) []byte {
	return append(binary.AppendUvarint(list, uint64(len(item))), item...)
}

// CutItem returns the first item of a list that [AppendItem] made, and the rest.
func CutItem(list string) (item, rest string) {
	n, size := uvarint(list)
	return list[size:][:n], list[size:][n:]
}
