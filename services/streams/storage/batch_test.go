package storage_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/protobuf/types/known/timestamppb"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/services/streams/storage"
)

// The keys and values here are those of store format 1. A change to them needs a migration.
func TestTheStoredFormat(t *testing.T) {
	const prefix, holder, zeros = "e\xf6\x63\xf6\xa3\xf8\xd2\xd3\xec\x2f\x1a\x38\x58\x6d\x2f\x57\x51", "afe34036e3ebb07f7aa16b19", "\x00\x00\x00\x00\x00\x00\x00"
	var batch storage.Batch
	stream := storage.RefOf("p", "/a")
	batch.PutState(&stream, &streamsv1.StreamState{CreatedAt: 5})
	batch.PutEvent(&stream, &streamsv1.Event{
		Offset: 1, CreatedAt: timestamppb.New(time.UnixMilli(5)), Type: "t", Payload: "1", Metadata: "{}", IdempotencyKey: "key",
		Source: &streamsv1.Source{Kind: "member"},
	})
	batch.PutInstalled(&stream, "schedule/k", &streamsv1.ScheduleRecord{Installer: &itxv1.Envelope{Origin: &itxv1.Scope{Base: "/b"}}})
	batch.PutDue(&streamsv1.Due{Service: "streams", Shard: 7, At: 9, Kind: "work", Namespace: "p", Subject: "/a"})
	var keys, values []string
	for _, write := range batch.Writes {
		keys, values = append(keys, string(write.Key)), append(values, string(write.Value))
	}
	assert.Equal(t, []string{
		"sp\x00/a", prefix + "e" + zeros + "\x01", prefix + "kkey",
		"rp\x00/a#schedule/k", "rp\x00hold/a/#" + holder, "rp\x00hold/b/#" + holder,
		"dstreams\x00\x07" + zeros + "\x09work\x00p\x00/a",
	}, keys)
	assert.Equal(t, []string{zeros + "\x05", "\x05\x01t\x011\x02{}\x03key\x08\x0a\x06member", zeros + "\x01"}, values[:3])
}
