package setupfile

import (
	"maps"
	"slices"
	"strings"

	"github.com/itx/itx/internal/wire/value"
)

// Bounds on the contexts of one set-up, once its templates are filled in.
const (
	maxContexts = 100_000
	maxNesting  = 31
)

// A Declared is the project or one of its contexts, with its template filled in.
type Declared struct {
	Name string
	// At is where it is last declared.
	At Place
	// Layers say what it has. What a later one names takes the place of what an earlier one does.
	Layers []Layer
	// Template is the name of its template, if it has one, and Vars are the values that it gives that.
	Template string
	Vars     Object
	Children []*Declared
}

// A Layer is a checked context or an instance of a template, and the place in the file that it came from.
type Layer struct {
	Body Object
	At   Place
}

// Expand returns the project that a checked set-up declares.
func Expand(setup Object) (*Declared, Problems) {
	return ExpandContext(setup.Object("contextTemplates"), "", Layer{Body: setup})
}

// ExpandContext returns a checked context that may use some checked templates.
func ExpandContext(templates Object, name string, layer Layer) (*Declared, Problems) {
	e := expansion{templates: templates}
	return e.context(name, []Layer{layer}, 0), e.problems
}

type expansion struct {
	templates Object
	contexts  int
	problems  Problems
}

func (e *expansion) context(name string, given []Layer, depth int) *Declared {
	d := &Declared{Name: name, At: given[len(given)-1].At}
	if e.contexts++; e.contexts > maxContexts || depth > maxNesting {
		e.contexts = maxContexts // Nothing more is expanded.
		e.problems.Add(nil, "the set-up has more than %d contexts, or more than %d levels of them; does a template use itself?", maxContexts, maxNesting)
		return d
	}
	for _, layer := range given {
		if template := layer.Body.Text("template"); template != "" {
			d.Template, d.Vars = template, layer.Body.Object("vars")
			d.Layers = append(d.Layers, e.instance(name, layer))
		} else if layer.Body["vars"] != nil {
			e.problems.Add(layer.At.Field("vars"), "these are for a template, and the context names none")
		}
		d.Layers = append(d.Layers, layer)
	}
	children := map[string][]Layer{}
	for _, layer := range d.Layers {
		for child := range layer.Body.Object("contexts") {
			children[child] = append(children[child], Layer{layer.Body.Object("contexts").Object(child), layer.At.Field("contexts", child)})
		}
	}
	for _, child := range slices.Sorted(maps.Keys(children)) {
		d.Children = append(d.Children, e.context(child, children[child], depth+1))
	}
	return d
}

// instance returns what the template that a layer names makes of a context's name and of the layer's variables.
func (e *expansion) instance(name string, by Layer) Layer {
	which, vars := by.Body.Text("template"), by.Body.Object("vars")
	template, at := e.templates.Object(which), Place{"contextTemplates", which}
	if template == nil {
		e.problems.Add(by.At.Field("template"), "there is no template %.80q in contextTemplates%s", which, Suggest(which, slices.Collect(maps.Keys(e.templates))))
		return Layer{}
	}
	declared, given := template.Object("vars"), map[string]string{NameVariable: name}
	for _, key := range slices.Sorted(maps.Keys(vars)) {
		if _, known := declared[key]; !known {
			e.problems.Add(by.At.Field("vars", key), "the template has no such variable%s", Suggest(key, slices.Collect(maps.Keys(declared))))
		}
		given[key] = vars.Text(key)
	}
	s := newScope(declared, given)
	for _, key := range slices.Sorted(slices.Values(s.unset)) {
		e.problems.Add(by.At.Field("vars"), "the template's variable %q has no default, and must be given", key)
	}
	if len(s.unset) > 0 {
		return Layer{}
	}
	c, body := new(checker), maps.Clone(template)
	delete(body, "vars")
	context, _ := c.value(Context, fromJSON(value.Of(body)), at, s).(Object)
	for _, p := range c.problems {
		e.problems.Add(p.At, "%s (for the context %.80q)", p.Message, name)
	}
	return Layer{context, at}
}

// Sample returns a template without the parts that need a variable which has no default, so that the rest can be tried
// though no context uses it. whole says that it lacks nothing that could answer a call.
func Sample(template Object) (sample Object, whole bool) {
	vars, open := Object{}, []string{}
	for name, initial := range template.Object("vars") {
		if vars[name] = initial; initial == nil {
			vars[name], open = "", append(open, "${"+name+"}")
		}
	}
	isOpen := func(v any) bool {
		text := string(value.Of(v))
		return slices.ContainsFunc(open, func(reference string) bool { return strings.Contains(text, reference) })
	}
	sample = Object{"vars": vars}
	for section, v := range template {
		switch shape := Template.Field(section); {
		case section == "vars":
		case !isOpen(v):
			sample[section] = v
		case shape.IsList() && section != "allow":
			// The list is cut, so that its items keep their places.
			list := slices.Clone(template.List(section))
			sample[section] = list[:slices.IndexFunc(list, isOpen)]
		case shape.IsMap():
			kept := maps.Clone(template.Object(section))
			maps.DeleteFunc(kept, func(name string, v any) bool { return isOpen(name) || isOpen(v) })
			sample[section] = kept
		}
	}
	return sample, !isOpen(template["mounts"]) && !isOpen(template["code"])
}

// environment returns the variables that the secrets of d and of its descendants name.
func (d *Declared) environment() (names []string) {
	for _, layer := range d.Layers {
		for name := range layer.Body.Object("secrets") {
			secret := layer.Body.Object("secrets").Object(name)
			names = append(names, secret.Text("env"), secret.Object("refresh").Text("refreshTokenEnv"))
		}
	}
	for _, child := range d.Children {
		names = append(names, child.environment()...)
	}
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) bool { return name == "" })
}
