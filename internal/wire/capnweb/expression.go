package capnweb

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/jsonscan"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
)

const undefined value.Value = `{"$itx":"undefined"}`

// An expression is the text of a value, with holes for the parts that take a call or a wait.
type expression struct {
	text  []byte
	holes []hole
	// loans are the live ids of the stubs and streams that came with it.
	loans []string
	// err says why it has no value.
	err error
}

type hole struct {
	at   int
	fill fill
}

// A fill computes the value of a hole.
type fill func(*scope) (value.Value, error)

// A scope is what an expression is evaluated in.
type scope struct {
	ctx context.Context
	// steps counts the instructions of all the mappers of one message, and made the bytes of their results.
	steps, made *atomic.Int64
	// captures and variables are what the instructions of a mapper refer to.
	captures, variables []value.Value
}

func newScope(ctx context.Context) *scope {
	return &scope{ctx: ctx, steps: new(atomic.Int64), made: new(atomic.Int64)}
}

func (x expression) evaluate(in *scope) (value.Value, error) {
	if x.err != nil {
		return "", x.err
	}
	if len(x.text) == 0 && len(x.holes) == 1 {
		return x.holes[0].fill(in)
	}
	var b strings.Builder
	b.Grow(len(x.text))
	done := 0
	for _, h := range x.holes {
		part, err := h.fill(in)
		if err != nil {
			return "", err
		}
		part = cmp.Or(part, undefined)
		if b.Len()+len(part) > limits.MessageBytes {
			return "", ErrTooLarge
		}
		b.Write(x.text[done:h.at])
		b.WriteString(string(part))
		done = h.at
	}
	b.Write(x.text[done:])
	return value.Value(b.String()), nil
}

func (e *export) await(in *scope) (value.Value, error) {
	select {
	case <-e.settled:
		return e.value, e.err
	case <-in.ctx.Done():
		return "", context.Cause(in.ctx)
	}
}

// follow walks a path through data, until it ends or meets a handle or a live value. rest is what is left then.
func follow(v value.Value, path []string) (_ value.Value, rest []string, err error) {
	for i, key := range path {
		if kind := v.Kind(); kind == value.KindHandle || kind == value.KindLive {
			return v, path[i:], nil
		}
		if v.IsUndefined() {
			return "", nil, errs.NotFound.Errorf("%.200q is undefined, and has no member %.100q", strings.Join(path[:i], "."), key)
		}
		if v, err = member(v, key); err != nil {
			return "", nil, err
		}
	}
	return v, nil, nil
}

// member returns a member of an object or an item of an array, or undefined.
func member(v value.Value, key string) (value.Value, error) {
	switch v.Kind() {
	case "":
		return plainMember(v, key), nil
	case value.KindJSON:
		plain, err := v.Plain()
		return value.Escape(plainMember(plain, key)), err
	case value.KindObject:
		entries, err := entriesOf(v)
		for _, entry := range entries {
			if name, _ := entry[0].Bytes(); string(name) == key {
				return entry[1], nil
			}
		}
		return "", err
	}
	return "", nil
}

// plainMember is member for well-formed JSON that has no escapes. It returns a copy, so that v can be freed.
func plainMember(v value.Value, key string) value.Value {
	var found string
	for name, text := range jsonscan.Members(string(v)) {
		if jsonscan.Unquote(name) == key {
			found = text
		}
	}
	items := slices.Collect(jsonscan.Items(string(v)))
	if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(items) {
		found = items[i]
	}
	return value.Value(strings.Clone(found))
}

func entriesOf(escaped value.Value) ([][2]value.Value, error) {
	var object struct {
		Entries [][2]value.Value `json:"entries"`
	}
	err := read(escaped, &object)
	if err == nil && object.Entries == nil {
		err = errs.BadRequest.Errorf("an object value must have entries")
	}
	return object.Entries, err
}

// read is [value.Value.Decode], except that it skips unknown members.
func read(v value.Value, into any) error {
	if err := json.Unmarshal([]byte(v), into, value.Lenient); err != nil {
		return value.Malformed(err)
	}
	return nil
}

// get returns a fill that reads a path under a subject, and makes no call.
func (s *Session) get(subject fill, path []string) fill {
	return func(in *scope) (value.Value, error) {
		v, err := subject(in)
		if err != nil {
			return "", err
		}
		v, rest, err := follow(v, path)
		if err != nil || len(rest) == 0 {
			return v, err
		}
		name, _ := nameOf(v)
		return name.at(rest).Value(s.config.Main)
	}
}

// apply calls what a path leads to.
func (s *Session) apply(ctx context.Context, v value.Value, path []string, args []value.Value) (value.Value, error) {
	v, rest, err := follow(v, path)
	if err != nil {
		return "", err
	}
	name, ok := nameOf(v)
	if !ok {
		return "", errs.NotFound.Errorf("%.200q is not a function", strings.Join(path, "."))
	}
	return s.call(ctx, name.at(rest), args)
}

func (s *Session) call(ctx context.Context, target Name, args []value.Value) (value.Value, error) {
	if l := s.loan(target.Live); l != nil {
		return l.serve(ctx, target.Path, args)
	}
	result, err := s.config.Call(ctx, target, args)
	if err == nil && target.Live != "" && isDispose(target.Path) {
		s.untie(target.Live)
	}
	return result, err
}

func isDispose(path []string) bool { return len(path) == 1 && path[0] == "dispose" }
