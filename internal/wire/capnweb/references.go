package capnweb

import (
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/jsonscan"
	"github.com/itx/itx/internal/wire/value"
)

const (
	// maxSteps bounds the instructions that the mappers of one message run, and mapWidth the items of an
	// array that are mapped at once.
	maxSteps = 100_000
	mapWidth = 16
)

// subject returns a fill for the value that an id refers to. e is nil in a mapper.
func (d *decoder) subject(id int64) (_ fill, e *export) {
	if d.mapping {
		return func(in *scope) (value.Value, error) {
			switch {
			case id < 0 && -(id+1) < int64(len(in.captures)):
				return in.captures[-(id + 1)], nil
			case id >= 0 && id < int64(len(in.variables)):
				return in.variables[id], nil
			}
			return "", errs.BadRequest.Errorf("the mapper has no variable %d", id)
		}, nil
	}
	if e = d.session.lookup(id); e == nil {
		d.malformed("nothing was exported with the id %d", id)
		return nil, nil
	}
	return e.await, e
}

func (d *decoder) path() (path []string) {
	d.expect('[')
	for d.more() {
		if d.peek() == '0' {
			path = append(path, strings.Clone(d.raw()))
		} else {
			path = append(path, d.text())
		}
	}
	d.expect(']')
	return path
}

// pipeline reads a reference to an export, to a member of it, or to the result of calling that.
func (d *decoder) pipeline() {
	s, id := d.session, d.integer()
	subject, e := d.subject(id)
	var path []string
	if d.more() {
		path = d.path()
	}
	if id == 0 && e != nil && s.config.SendNames && len(path) > 0 && strings.HasPrefix(path[0], scheme) {
		name, err := parseName(path[0])
		var root value.Value
		path, name.Path = append(name.Path, path[1:]...), nil
		if err == nil {
			root, err = name.Value(s.config.Main)
		}
		subject = func(*scope) (value.Value, error) { return root, err }
	}
	if !d.more() {
		if d.answering && e != nil {
			// The peer hands back a stub that it returns, so the release that follows is not a disposal.
			s.mu.Lock()
			e.disposes = false
			s.mu.Unlock()
		}
		d.addHole(s.get(subject, path))
		return
	}
	var count int
	list := d.apart(func() { count = d.list() })
	if e != nil && e.pipe != nil && d.broken == nil {
		list.err = d.x.err
		d.addHole(e.pipe.accept(path, list))
		return
	}
	d.addHole(func(in *scope) (value.Value, error) {
		v, err := subject(in)
		if err != nil {
			return "", err
		}
		text, err := list.evaluate(in)
		if err != nil {
			return "", err
		}
		return s.apply(in.ctx, v, path, split(text, count))
	})
}

// split is [value.Value.Items] for an array of n items that the decoder made. It does not scan the last item, which
// is usually the large one.
func split(array value.Value, n int) []value.Value {
	if n == 0 {
		return nil
	}
	items, in := make([]value.Value, n), jsonscan.Scanner{Text: string(array), At: 1}
	for i := range n - 1 {
		items[i] = value.Value(in.Value())
	}
	in.Peek()
	items[n-1] = array[in.At : len(array)-1]
	return items
}

// imported reads a reference to something of the peer's.
func (d *decoder) imported(kind string, id int64) {
	s := d.session
	if d.mapping {
		d.malformed("a mapper has %s %d, and can use only what it captures", kind, id)
	}
	if d.broken != nil {
		return
	}
	var l *loan
	switch kind {
	case "promise":
		d.promise(id)
		return
	case "readable":
		e := s.lookup(id)
		if e == nil || e.pipe != nil && !e.pipe.claim() {
			d.malformed("%d is not a pipe, or has been read before", id)
			return
		}
		if e.pipe == nil {
			d.emitOr("", errNoExport)
			return
		}
		l = e.pipe.loan()
	default:
		l = s.stubLoan(id)
	}
	live, err := s.lend(l)
	d.x.loans = append(d.x.loans, live.ID)
	d.emitOr(live.Value(), err)
}

func (d *decoder) promise(id int64) {
	s := d.session
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case id >= 0 || s.answers[id] != nil:
		d.malformed("a promise has the id %d, which is in use", id)
	case len(s.answers) >= maxLoans:
		s.postRelease(id)
		d.emitOr("", errLoans)
	default:
		p := s.expectAnswer(id)
		d.addHole(func(in *scope) (value.Value, error) { return p.Wait(in.ctx) })
	}
}

// remap reads what `promise.map(f)` sends: the calls that f made, to be made again for each item.
func (d *decoder) remap() {
	subject, _ := d.subject(d.integer())
	subject = d.session.get(subject, d.path())
	captures := d.apart(func() { d.list() })
	// Only the outermost works on several items at once, so that nesting does not multiply them.
	m, outer := mapper{width: mapWidth}, d.mapping
	if outer {
		m.width = 1
	}
	d.mapping = true
	d.expect('[')
	for d.more() {
		m.instructions = append(m.instructions, d.apart(d.expression))
	}
	d.expect(']')
	d.mapping = outer
	if len(m.instructions) == 0 {
		d.malformed("a mapper has no instructions")
	}
	d.addHole(func(in *scope) (value.Value, error) {
		input, err := subject(in)
		if err != nil {
			return "", err
		}
		captured, err := captures.evaluate(in)
		if err != nil {
			return "", err
		}
		return m.apply(in, input, captured)
	})
}

type mapper struct {
	instructions []expression
	width        int
}

// apply maps each item of an array, leaves null and undefined alone, and maps any other value once.
func (m mapper) apply(outer *scope, input, captured value.Value) (value.Value, error) {
	captures, err := captured.Items()
	if err != nil || input.IsNullish() {
		return input, err
	}
	items, isList, err := itemsOf(input)
	if err != nil {
		return "", err
	}
	if outer.steps.Add(int64(len(items))*int64(len(m.instructions))) > maxSteps {
		return "", errs.LimitExceeded.Errorf("the mapper would take more than %d steps; map fewer items at a time", maxSteps)
	}
	group, ctx := errgroup.WithContext(outer.ctx)
	group.SetLimit(m.width)
	for i := range items {
		group.Go(func() (err error) {
			in := &scope{ctx: ctx, steps: outer.steps, made: outer.made, captures: captures, variables: []value.Value{items[i]}}
			for _, instruction := range m.instructions {
				if items[i], err = instruction.evaluate(in); err != nil {
					return err
				}
				if in.made.Add(int64(len(items[i]))) > maxHeldBytes/2 {
					return errs.LimitExceeded.Errorf("the mapper's results are over %d MiB; map fewer items at a time", maxHeldBytes>>21)
				}
				in.variables = append(in.variables, items[i])
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return "", err
	}
	if !isList {
		return items[0], nil
	}
	return value.Array(items...), nil
}

// itemsOf returns the items of an array, or else the value alone.
func itemsOf(v value.Value) (items []value.Value, isList bool, err error) {
	list, escaped := v, v.Kind() == value.KindJSON
	if escaped {
		if list, err = v.Plain(); err != nil {
			return nil, false, err
		}
	}
	if !strings.HasPrefix(strings.TrimSpace(string(list)), "[") {
		return []value.Value{v}, false, nil
	}
	items, err = list.Items()
	for i := 0; escaped && i < len(items); i++ {
		items[i] = value.Escape(items[i])
	}
	return items, true, err
}
