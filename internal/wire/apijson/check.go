package apijson

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
)

// validTime names the times that [TimeFormat] can hold.
const validTime = "a time in the years 1 to 9999"

// Check returns an error if a field of m that holds JSON text is malformed, if a time is out of range, or if m
// has a field that its type lacks. A message that came over gRPC may have any of these.
func Check(m proto.Message) error {
	if place, err := check(m.ProtoReflect()); err != nil {
		if place == "" {
			return err
		}
		return errs.From(err).Prefixf("%s", place[1:])
	}
	return nil
}

func check(m protoreflect.Message) (place string, err error) {
	if unknown := m.GetUnknown(); len(unknown) > 0 {
		number, _, _ := protowire.ConsumeTag(unknown)
		return "", errs.BadRequest.Errorf("unknown field number %d in %s; this server may be older than the client", number, m.Descriptor().Name())
	}
	shape := ShapeOf(m.Descriptor())
	if shape.Time && !m.Interface().(*timestamppb.Timestamp).IsValid() {
		return "", errs.BadRequest.Errorf("expected %s", validTime)
	}
	for _, f := range shape.Fields {
		if !f.Raw && f.Kind() != protoreflect.MessageKind || !m.Has(f.FieldDescriptor) {
			continue
		}
		if place, err := checkField(f, m.Get(f.FieldDescriptor)); err != nil {
			return "." + f.JSONName() + place, err
		}
	}
	return "", nil
}

func checkField(f *Field, v protoreflect.Value) (place string, err error) {
	switch {
	case f.Raw:
		text := value.Value(v.String())
		if err := text.Check(); err != nil || !f.Plain {
			return "", err
		}
		return "", text.CheckDepth(limits.JSONDepth)
	case !f.IsList():
		return check(v.Message())
	}
	for list, i := v.List(), 0; i < list.Len(); i++ {
		if place, err := check(list.Get(i).Message()); err != nil {
			return fmt.Sprintf("[%d]%s", i, place), err
		}
	}
	return "", nil
}
