package stored

import (
	"cmp"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/validate"
	"github.com/itx/itx/internal/wire/value"
)

// The types of address that anyone may write.
const (
	Worker = "dynamic-worker"
	Object = "dynamic-durable-object"
)

// Latest is the commit that follows a repo's default branch.
const Latest = "latest"

// platformTypes are the types of address that only the platform may write.
var platformTypes = []string{"loopback", "env-binding", "durable-object"}

// IsAddress reports whether a value is a plain object with a string `type`.
func IsAddress(v value.Value) bool { return typeOf(v) != "" }

func typeOf(v value.Value) (kind string) {
	var members map[string]value.Value
	if v.Decode(&members) == nil {
		_ = members["type"].Decode(&kind) // Anything but a string is no type.
	}
	return kind
}

// ParseAddress reads an address that a caller wrote, as plain JSON.
func ParseAddress(plain value.Value) (*registryv1.Address, error) {
	switch kind := typeOf(plain); {
	case slices.Contains(platformTypes, kind):
		return nil, errs.BadRequest.Errorf("only the platform writes an address of the type %q; provide a %q or a %q", kind, Worker, Object)
	case kind != Worker && kind != Object:
		return nil, errs.BadRequest.Errorf("no address has the type %.80q; it is %q or %q, and an object of methods must have no string `type`", kind, Worker, Object)
	}
	address := new(registryv1.Address)
	if err := apijson.Unmarshal([]byte(plain), address); err != nil {
		return nil, err
	}
	if err := validate.Request(address); err != nil {
		return nil, err
	}
	return address, cmp.Or(checkExport(address), checkSource(address.GetSource()))
}

func checkExport(a *registryv1.Address) error {
	switch stateful := a.GetType() == Object; {
	case stateful && a.GetProps() != "":
		return errs.BadRequest.Errorf("a stateful object takes no props; keep its settings in its storage")
	case stateful && (a.GetClassName() == "" || a.GetEntrypoint() != ""):
		return errs.BadRequest.Errorf("a stateful object names its export by className, and has no entrypoint")
	case !stateful && a.GetClassName() != "":
		return errs.BadRequest.Errorf("a worker names its export by entrypoint, and has no className")
	case a.GetProps() != "" && !value.Value(a.GetProps()).IsObject():
		return errs.BadRequest.Errorf("props must be an object")
	}
	return nil
}

func checkSource(s *registryv1.Source) error {
	inline, repo := []string{s.GetMainModule(), s.GetModules()}, []string{s.GetRepo(), s.GetCommit(), s.GetPath()}
	switch {
	case s.GetType() == "inline" && (slices.Contains(inline, "") || cmp.Or(repo...) != ""):
		return errs.BadRequest.Errorf("an inline source has mainModule and modules, and no repo, commit or path")
	case s.GetType() == "repo" && (slices.Contains(repo, "") || cmp.Or(inline...) != ""):
		return errs.BadRequest.Errorf(`a source in a repo has repo, commit (a hash or "latest") and path, and no modules`)
	}
	return nil
}

func exportOf(a *registryv1.Address) string {
	return cmp.Or(a.GetClassName(), a.GetEntrypoint(), "default")
}
