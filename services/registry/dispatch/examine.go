package dispatch

import (
	"cmp"
	"context"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/text/condition"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

// An examiner works out what gates make of a call's arguments.
type examiner struct{ rules *Rules }

// A reading is one way in which a target may read a call's arguments. It is parsed once for all gates.
type reading struct {
	args      value.Value
	variables condition.Variables
}

// claims returns the gates whose conditions select a call, with what each makes of it. It leaves out a gate that has
// dealt with the call already, and returns the error of one that denies it whatever went before.
func (e examiner) claims(ctx context.Context, c *Call, route *Route) (gates []Gate, claims []claim, err error) {
	var readings []reading
	if len(route.Gates) > 0 {
		texts, err := e.read(ctx, c, route)
		if err != nil {
			return nil, nil, err
		}
		for _, args := range texts {
			readings = append(readings, reading{args, condition.Variables{argsVariable: condition.JSON(func() value.Value { return args })}})
		}
	}
	for _, gate := range route.Gates {
		guard := gate.GetGuard()
		if slices.Contains(c.Counted, guard.GetId()) || slices.ContainsFunc(auth.From(ctx).GetHops(), func(hop *itxv1.Hop) bool {
			return slices.Equal(hop.GetPath(), c.Path) && (slices.Contains(hop.GetCounted(), guard.GetId()) || slices.Contains(hop.GetApproved(), guard.GetId()))
		}) {
			continue
		}
		switch cl, selected := e.claim(guard, readings); {
		case !selected:
		case guard.GetVerdict() == Deny && !Remembers(guard):
			return nil, nil, errDenied(guard, c.Path, cl.doubt)
		default:
			gates, claims = append(gates, gate), append(claims, cl)
		}
	}
	return gates, claims, nil
}

// read puts a call's arguments in their canonical form, and returns each way in which the target may read them.
func (e examiner) read(ctx context.Context, c *Call, route *Route) (readings []value.Value, err error) {
	for at := route; at != nil; at = at.next {
		if reader, ok := e.rules.defaultAt(at.call.Path).(capability.Reader); ok && len(at.call.Path) == 1 {
			c.Args, readings, err = reader.Read(ctx, c.Args)
			return readings, err
		}
	}
	if !slices.ContainsFunc(route.Gates, func(g Gate) bool { return g.GetGuard().GetCondition()+g.GetGuard().GetLimit().GetSum() != "" }) {
		return nil, nil
	}
	data, err := value.Array(c.Args...).RewriteLive(func(value.Live) (value.Value, error) { return value.Null, nil })
	if err == nil {
		data, err = data.Plain()
	}
	return []value.Value{data}, err
}

// claim fails closed: a call is left out only if the gate's condition is false of every reading.
func (e examiner) claim(gate *registryv1.Guard, readings []reading) (cl claim, selected bool) {
	selected = gate.GetCondition() == ""
	for i := 0; i < len(readings) && !selected; i++ {
		holds, err := evaluate(e.rules.Compile, gate.GetCondition(), readings[i], (*condition.Condition).Test)
		if selected = holds || err != nil; err != nil {
			cl.doubt = "its condition failed to evaluate: " + errs.From(err).Message
		}
	}
	for i := 0; i < len(readings) && selected && gate.GetLimit().GetSum() != ""; i++ {
		amount, err := evaluate(e.rules.CompileSum, gate.GetLimit().GetSum(), readings[i], (*condition.Condition).Amount)
		if cl.amount = max(cl.amount, amount); err != nil {
			cl.boundless, cl.doubt = true, "its limit's sum failed to evaluate: "+errs.From(err).Message
		}
	}
	return cl, selected
}

// evaluate returns an error if the target might read the arguments otherwise than the expression does, and with it what
// the expression gave.
func evaluate[T any](
	compile func(string) (*condition.Condition, error), source string, of reading,
	run func(*condition.Condition, condition.Variables) (T, error),
) (result T, err error) {
	compiled, err := compile(source)
	if err != nil {
		return result, err
	}
	result, err = run(compiled, of.variables)
	return result, cmp.Or(compiled.Misread(argsVariable, of.args), err)
}

const argsVariable = "args"
