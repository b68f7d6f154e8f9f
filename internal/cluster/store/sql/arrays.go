package sql

import (
	"encoding/binary"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
)

// byteaArrays is pgx's codec for BYTEA[] with a direct encoding of [][]byte, in which nil is empty.
// pgx's own allocates several times for each element, and every key and value passes through here.
type byteaArrays struct{ pgtype.Codec }

func registerByteaArrays(types *pgtype.Map) {
	if usual, ok := types.TypeForOID(pgtype.ByteaArrayOID); ok {
		types.RegisterType(&pgtype.Type{Name: usual.Name, OID: usual.OID, Codec: byteaArrays{usual.Codec}})
	}
}

func (c byteaArrays) PlanEncode(types *pgtype.Map, oid uint32, format int16, value any) pgtype.EncodePlan {
	if _, ok := value.([][]byte); ok && format == pgtype.BinaryFormatCode {
		return c
	}
	return c.Codec.PlanEncode(types, oid, format, value)
}

//nolint:gosec // pgx refuses a message that is too long for these lengths.
func (byteaArrays) Encode(value any, buf []byte) ([]byte, error) {
	elements := value.([][]byte)
	// One dimension, no NULL, the elements' type, their number and the first index.
	header := [...]uint32{1, 0, pgtype.ByteaOID, uint32(len(elements)), 1}
	size := 4 * len(header)
	for _, element := range elements {
		size += 4 + len(element)
	}
	buf = slices.Grow(buf, size)
	for _, field := range header {
		buf = binary.BigEndian.AppendUint32(buf, field)
	}
	for _, element := range elements {
		buf = append(binary.BigEndian.AppendUint32(buf, uint32(len(element))), element...)
	}
	return buf, nil
}
