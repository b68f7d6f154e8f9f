package processor

import (
	"context"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/budget"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/errs"
)

// A Journal is how a service writes for the shards that it holds.
type Journal struct {
	streamsv1.JournalServiceClient
	// Due is told of the work that a commit adds. It may be nil if none does.
	Due *due.Runner
	// Memory bounds the events and snapshots that folds are reading or writing. It may be nil.
	Memory *budget.Pool
	// Results bounds what is read from records for callers. It may be nil.
	Results *budget.Results
}

const commitTimeout = 30 * time.Second

// Write commits under a tenure's fence, and takes over the request. It does not stop when ctx ends,
// which would leave the outcome unknown. If the outcome is unknown all the same, the tenure ends.
func (j Journal) Write(ctx context.Context, tenure *shard.Tenure, commit *streamsv1.CommitRequest) ([]*streamsv1.Event, error) {
	if err := tenure.Check(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
	defer cancel()
	commit.Fences = append(commit.Fences, tenure.Proto())
	committed, err := j.Commit(ctx, commit)
	if err == nil {
		if len(commit.GetDue()) > 0 {
			j.Due.Notify(commit.GetDue()...)
		}
		return committed.GetEvents(), nil
	}
	switch errs.From(err).Code {
	case errs.Conflict, errs.BadRequest, errs.LimitExceeded:
		return nil, err
	}
	tenure.Invalidate()
	if errs.ReasonOf(err) == shard.Fenced {
		return nil, shard.ErrMoved
	}
	return nil, err
}

// ReadRecord reads the message that a record holds, and reports whether there is one.
func (j Journal) ReadRecord(ctx context.Context, namespace, key string, into proto.Message) (bool, error) {
	found, err := j.ReadRecords(ctx, &streamsv1.ReadRecordsRequest{Namespace: namespace, Keys: []string{key}})
	if err != nil || len(found.GetRecords()) == 0 {
		return false, err
	}
	return true, proto.Unmarshal(found.GetRecords()[0].GetValue(), into)
}

// Record returns a record that holds a message. Like [Event], it stores U+FFFD for bytes of a string that are not UTF-8.
func Record(key string, m proto.Message) *streamsv1.Record {
	value, err := proto.Marshal(m)
	if err != nil {
		m = proto.Clone(m)
		repairStrings(protoreflect.ValueOfMessage(m.ProtoReflect()))
		value, _ = proto.Marshal(m) // Invalid UTF-8 is the only error that a proto3 message can have.
	}
	return &streamsv1.Record{Key: key, Value: value}
}

// repairStrings returns v with valid UTF-8 in all its strings. It changes messages, lists and maps in place.
func repairStrings(v protoreflect.Value) protoreflect.Value {
	switch held := v.Interface().(type) {
	case string:
		return protoreflect.ValueOfString(strings.ToValidUTF8(held, "\uFFFD"))
	case protoreflect.Message:
		for field, item := range held.Range {
			held.Set(field, repairStrings(item))
		}
	case protoreflect.List:
		for i := range held.Len() {
			held.Set(i, repairStrings(held.Get(i)))
		}
	case protoreflect.Map:
		var keys []protoreflect.MapKey
		for key := range held.Range {
			keys = append(keys, key)
		}
		for _, key := range keys {
			item := held.Get(key)
			held.Clear(key)
			held.Set(repairStrings(key.Value()).MapKey(), repairStrings(item))
		}
	}
	return v
}
