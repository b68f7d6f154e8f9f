package processor

import (
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
)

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
