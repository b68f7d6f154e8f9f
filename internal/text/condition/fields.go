package condition

import (
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// A Field is a member of an object that an expression reads.
type Field struct {
	Name string
	// In leads to the object: a variable's name, and then keys and indexes. It is nil if that depends on the data.
	In []string
}

// Fields returns the members that the expression reads by name.
func (c *Condition) Fields() []Field { return c.fields }

func (l *Language) fieldsOf(root ast.Expr) (fields []Field) {
	ast.PreOrderVisit(root, ast.NewExprVisitor(func(e ast.Expr) {
		if operand, key, isName := selection(e); isName {
			fields = append(fields, Field{key, l.placeOf(operand)})
		}
		if call := e.AsCall(); call.FunctionName() == operators.In {
			if key, ok := call.Args()[0].AsLiteral().(types.String); ok {
				fields = append(fields, Field{string(key), l.placeOf(call.Args()[1])})
			}
		}
	}))
	return fields
}

// selection returns what an expression selects from, or nil, and the constant name or index that it selects.
func selection(e ast.Expr) (operand ast.Expr, key string, isName bool) {
	if e.Kind() == ast.SelectKind {
		return e.AsSelect().Operand(), e.AsSelect().FieldName(), true
	}
	var selector ast.Expr
	switch call := e.AsCall(); call.FunctionName() {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		operand, selector = call.Args()[0], call.Args()[1]
	default:
		return nil, "", false
	}
	switch literal := selector.AsLiteral().(type) {
	case types.String:
		return operand, string(literal), true
	case types.Int:
		return operand, strconv.FormatInt(int64(literal), 10), false
	}
	return nil, "", false
}

func (l *Language) placeOf(e ast.Expr) []string {
	if name := e.AsIdent(); slices.Contains(l.variables, name) {
		return []string{name}
	}
	if operand, key, _ := selection(e); operand != nil {
		if place := l.placeOf(operand); place != nil {
			return append(place, key)
		}
	}
	return nil
}

// fold gives the same text for names that a reader which ignores case takes for the same.
func fold(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// Misread returns an error if a program that ignores the case of keys, or takes another of two equal keys, might read
// a variable's JSON otherwise than the expression does.
func (c *Condition) Misread(variable string, data value.Value) error {
	decoder := jsontext.NewDecoder(strings.NewReader(string(data)), value.Lenient)
	var objects []map[string]string // the keys of each open object, by their folds
	for {
		kind, count := decoder.StackIndex(decoder.StackDepth())
		token, err := decoder.ReadToken()
		switch {
		case err != nil:
			return value.Malformed(err)
		case token.Kind() == '{':
			objects = append(objects, map[string]string{})
		case token.Kind() == '}':
			objects = objects[:len(objects)-1]
		case kind == '{' && count%2 == 0:
			key, keys := token.String(), objects[len(objects)-1]
			folded := fold(key)
			other, twice := keys[folded]
			if !twice {
				other, twice = c.otherCase(variable, key, decoder)
			}
			if twice {
				return errs.BadRequest.Errorf("the key %.80q may be read as %.80q", key, other)
			}
			keys[folded] = key
		}
		if decoder.StackDepth() == 0 {
			return nil
		}
	}
}

// otherCase returns the name under which the expression looks for the key that decoder has just read, if that differs in case.
func (c *Condition) otherCase(variable, key string, decoder *jsontext.Decoder) (string, bool) {
	for _, field := range c.fields {
		if field.Name == key || !strings.EqualFold(field.Name, key) {
			continue
		}
		if field.In == nil || slices.Equal(field.In, slices.AppendSeq([]string{variable}, decoder.StackPointer().Parent().Tokens())) {
			return field.Name, true
		}
	}
	return "", false
}
