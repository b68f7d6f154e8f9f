package capability

import (
	"context"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// A Target is what a method is called on: a context or a namespace, and for a stream also its path.
type Target struct{ Ref, Path string }

// Origin returns the target that is the context where a call began.
func Origin(ctx context.Context) Target { return Target{Ref: auth.From(ctx).GetOrigin().GetContext()} }

// A Method is one operation of a capability.
type Method func(ctx context.Context, on Target, args []value.Value) (value.Value, error)

// Methods is a capability that has a method for each dotted name.
type Methods map[string]Method

// Call implements [Capability], on the call's origin.
func (m Methods) Call(ctx context.Context, call Call) (value.Value, error) {
	return m.On(ctx, Origin(ctx), call)
}

// On calls the method at the call's path.
func (m Methods) On(ctx context.Context, target Target, call Call) (value.Value, error) {
	name := strings.Join(call.Path, ".")
	if method := m[name]; method != nil {
		return method(ctx, target, call.Args)
	}
	self, names := strings.Join(call.Self.Path, "."), slices.Sorted(maps.Keys(m))
	if names = slices.DeleteFunc(names, func(name string) bool { return name == "" }); len(names) == 0 {
		return "", errs.NotFound.Errorf("%q is a function, and has no method %.200q", self, name)
	}
	if name == "" {
		return "", errs.BadRequest.Errorf("%q is not a function; call one of its methods: %s", self, strings.Join(names, ", "))
	}
	if nearest := naming.Nearest(names, name); nearest != "" {
		return "", errs.NotFound.Errorf("%q has no method %.200q; did you mean %q?", self, name, nearest)
	}
	return "", errs.NotFound.Errorf("%q has no method %.200q; it has %s", self, name, strings.Join(names, ", "))
}

// Parameters name the request's field that each argument sets. Besides a field's name, one may be:
const (
	// Options, an object that has any of the request's fields.
	Options = ""
	// rest after a field's name, for the list of all remaining arguments.
	rest = "..."
)

// Results name the reply's field that a method returns, or are one of these.
const (
	Nothing = ""
	Whole   = "*"
)

// A Message is a pointer to a protobuf message.
type Message[T any] interface {
	*T
	proto.Message
}

// Request returns the request that a method's arguments stand for.
func Request[T any, Q Message[T]](on Target, args []value.Value, parameters ...string) (Q, error) {
	request := Q(new(T))
	for i, parameter := range parameters {
		if field, ok := strings.CutSuffix(parameter, rest); ok {
			args, parameter = append(args[:i:i], value.Array(args[i:]...)), field
		}
		if i >= len(args) || args[i].IsUndefined() || args[i] == value.Null {
			continue
		}
		text, err := args[i].Plain()
		if parameter != Options {
			text = `{"` + value.Value(parameter) + `":` + text + `}`
		}
		if err == nil {
			err = apijson.Unmarshal([]byte(text), request)
		}
		if err != nil {
			return nil, err
		}
	}
	if len(args) > len(parameters) && !args[len(parameters)].IsUndefined() {
		return nil, errs.BadRequest.Errorf("the call has %d arguments, and takes at most %d", len(args), len(parameters))
	}
	return request, on.Aim(request)
}

// Aim sets the fields of a request that say what it is about. A caller's arguments may not set them.
func (t Target) Aim(request proto.Message) error {
	m := request.ProtoReflect()
	fields := m.Descriptor().Fields()
	set := func(name protoreflect.Name, to string) error {
		field := fields.ByName(name)
		if field == nil {
			return nil
		}
		if m.Has(field) {
			return errs.BadRequest.Errorf("unknown field %q", name)
		}
		m.Set(field, protoreflect.ValueOfString(to))
		return nil
	}
	if fields.ByName("namespace") == nil {
		return set("ref", t.Ref)
	}
	if err := set("namespace", t.Ref); err != nil {
		return err
	}
	return set("path", t.Path)
}

// Result returns what a method makes of a reply.
func Result(reply proto.Message, result string) value.Value {
	switch codec := (apijson.Codec{Values: true}); result {
	case Nothing:
		return ""
	case Whole:
		return value.Value(codec.Append(nil, reply))
	default:
		return value.Value(codec.AppendField(nil, reply, result))
	}
}

// An RPC is a method of a generated client.
type RPC[Q, R any] func(context.Context, Q, ...grpc.CallOption) (R, error)

// Bind returns the method that makes an RPC.
func Bind[T any, Q Message[T], R proto.Message](rpc RPC[Q, R], result string, parameters ...string) Method {
	return Adapt(rpc, func(reply R) value.Value { return Result(reply, result) }, parameters...)
}

// Adapt is [Bind] with a function that makes the result.
func Adapt[T any, Q Message[T], R proto.Message](rpc RPC[Q, R], result func(R) value.Value, parameters ...string) Method {
	return func(ctx context.Context, on Target, args []value.Value) (value.Value, error) {
		request, err := Request[T, Q](on, args, parameters...)
		if err != nil {
			return "", err
		}
		reply, err := rpc(ctx, request)
		if err != nil {
			return "", err
		}
		return result(reply), nil
	}
}

// WithOptions returns the method that takes one object, which may be left out. usage says what it takes. The
// method's result is its JSON, or undefined for nil.
func WithOptions[T any](usage string, method func(context.Context, T) (any, error)) Method {
	return func(ctx context.Context, _ Target, args []value.Value) (value.Value, error) {
		var options T
		if !Arg(args, 1).IsUndefined() {
			return "", errs.BadRequest.Errorf("%s, and no more arguments", usage)
		}
		if err := Arg(args, 0).Decode(&options); err != nil {
			return "", errs.From(err).Prefixf("%s", usage)
		}
		result, err := method(ctx, options)
		if v, ok := result.(value.Value); ok || err != nil || result == nil {
			return v, err
		}
		return value.Of(result), nil
	}
}

// Arg returns an argument, or undefined if there are fewer.
func Arg(args []value.Value, i int) value.Value {
	if i < len(args) {
		return args[i]
	}
	return ""
}

// HandleOf returns the handle of a context.
func HandleOf(context string) value.Value { return value.Handle{Context: context}.Value() }
