package secrets

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/scrub"
)

// needleOf returns what finds the text of a field in a response. It leaves out the fields that are no secret.
func (s *Secret) needleOf(field, plain string) *scrub.Secret {
	public := s.Info().GetPublicFields()
	if slices.ContainsFunc(public, func(name string) bool { return strings.HasPrefix(field+".", name+".") }) {
		return scrub.Prepare()
	}
	parts := gjson.Parse(plain)
	if !parts.IsObject() || !gjson.Valid(plain) {
		return scrub.Prepare(plain)
	}
	// A server that parses the object may echo any of its strings alone.
	return scrub.Prepare(append(stringsIn(parts, field, public), plain)...)
}

// stringsIn returns the strings in a field, except those under the public ones.
func stringsIn(in gjson.Result, field string, public []string) (found []string) {
	switch {
	case slices.Contains(public, field):
	case in.Type == gjson.String:
		return []string{in.Str}
	case in.Type == gjson.JSON:
		for key, member := range in.ForEach {
			found = append(found, stringsIn(member, strings.TrimPrefix(field+"."+key.String(), "."), public)...)
		}
	}
	return found
}

// checkPublicFields returns an error unless a request's material has each of its public fields.
func checkPublicFields(request *egressv1.SetSecretRequest) error {
	for _, field := range request.GetPublicFields() {
		if field == "" || !fieldOf(gjson.Parse(request.GetMaterial()), field).Exists() {
			return errs.BadRequest.Errorf("publicFields has %.100q, which is not a field of the material", field)
		}
	}
	return nil
}
