package setup

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/text/setupfile"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// How the paths of secrets start, and what follows a context's base in the absolute path of one of its own.
const (
	projectSecrets = "/secrets/"
	ownSecrets     = "~/"
	underBase      = "/itx/secrets/"
)

// material is where a plan's secrets come from. Only the requests that set secrets ever have any of it.
type material struct {
	environment map[string]string
	// byName is set for CreateContext. Each secret takes its own out.
	byName map[string]value.Value
}

// of returns the JSON of a secret's material, and its first refresh token. Each is "" if it was not given.
func (m material) of(it *item) (given value.Value, refreshToken string, _ error) {
	if m.byName != nil {
		name := strings.Join(append(it.in.names()[1:], it.name), "/")
		defer delete(m.byName, name)
		if it.given.Object("refresh")["refreshTokenEnv"] != nil {
			return "", gjson.Parse(string(m.byName[name])).Str, nil
		}
		if text := gjson.Parse(string(m.byName[name])); text.Type == gjson.String {
			return materialOf(it, text.Str, "")
		}
		return m.byName[name], "", nil
	}
	if it.in.follows || it.in.trial {
		return "", "", nil
	}
	lookup := func(name string) string { return strings.TrimRight(m.environment[name], "\r\n") }
	return materialOf(it, lookup(it.given.Text("env")), lookup(it.given.Object("refresh").Text("refreshTokenEnv")))
}

// materialOf reads a text as a string, or as an object if the secret has fields.
func materialOf(it *item, text, refreshToken string) (value.Value, string, error) {
	switch fields := value.Value(strings.TrimSpace(text)); {
	case text == "":
		return "", refreshToken, nil
	case it.given["fields"] != true && it.given["aws"] == nil:
		return value.Of(text), refreshToken, nil
	case fields.Check() != nil || !fields.IsObject():
		return "", "", errs.BadRequest.Errorf("the material of %s must be a JSON object of its fields", it.label())
	default:
		return fields, refreshToken, nil
	}
}

// checkUsed adds a problem for the material that no secret took.
func (m material) checkUsed(p *plan) {
	for _, name := range slices.Sorted(maps.Keys(m.byName)) {
		p.problems.Add(setupfile.Place{secretsSection}, "the template has no secret %.40q", name)
	}
}

func secretsKind() *kind {
	return &kind{
		sections: []string{secretsSection}, step: supplying, prepare: prepareSecret, check: checkMaterial,
		name: func(_ context.Context, it *item) (string, error) {
			if it.in.parent != nil && !strings.HasPrefix(it.name, ownSecrets) {
				return "", errs.BadRequest.Errorf(`a context's own secret is named "~/%s"; the project's go at the top of the file`, strings.TrimPrefix(it.name, projectSecrets))
			}
			return strings.TrimPrefix(it.name, projectSecrets), nil
		},
		read: func(ctx context.Context, s *scope) (map[string]object, error) {
			all, err := secretsOf(ctx, s)
			current := map[string]object{}
			for _, secret := range all {
				if name := strings.TrimPrefix(secret.GetPath(), projectSecrets); err == nil && s.needs(secretsSection, name) {
					current[name], err = declaredSecret(ctx, s, secret)
				}
			}
			return current, err
		},
		remove: func(ctx context.Context, it *item) error {
			return errOf(it.in.plan.egress.DeleteSecret(ctx, &egressv1.DeleteSecretRequest{Ref: it.in.id(), Path: secretPath(it.name)}))
		},
	}
}

func secretPath(name string) string {
	if strings.HasPrefix(name, ownSecrets) || strings.HasPrefix(name, "/") {
		return name
	}
	return projectSecrets + name
}

// secretsOf returns the context's own secrets, which for the project include those under /secrets.
func secretsOf(ctx context.Context, s *scope) ([]*egressv1.Secret, error) {
	return shared(s, secretsSection+s.id(), func() ([]*egressv1.Secret, error) {
		return pages((*egressv1.Secret).GetPath, func(after string) ([]*egressv1.Secret, error) {
			if s.parent != nil {
				after = cmp.Or(after, ownSecrets)
			}
			page, err := s.plan.egress.ListSecrets(s.enter(ctx), &egressv1.ListSecretsRequest{Ref: s.id(), After: after})
			return page.GetSecrets(), err
		})
	})
}

// declaredSecret returns a secret as a set-up would declare it.
func declaredSecret(ctx context.Context, s *scope, secret *egressv1.Secret) (object, error) {
	o := without(fromAPI(secretsSection, secret), "sharedWith")
	if len(secret.GetOrigins()) == 0 {
		o["verifyOnly"] = true
	}
	if secret.GetAccount() != nil {
		o[undeclarable] = "a person connects it"
	}
	localize(s, o.Object("refresh"), "clientSecret")
	var refs []string
	for _, id := range secret.GetSharedWith() {
		ref, err := s.refOf(ctx, id)
		if err != nil {
			return nil, err
		}
		refs = append(refs, ref)
	}
	for _, ref := range slices.Sorted(slices.Values(refs)) {
		if ref != "" {
			o["sharedWith"] = append(o.List("sharedWith"), ref)
		}
	}
	return o, nil
}

// localize writes a field that has the absolute path of a secret of s or of an ancestor as "~/NAME".
func localize(s *scope, o object, field string) {
	for ; s != nil; s = s.parent {
		if name, ok := strings.CutPrefix(o.Text(field), strings.TrimSuffix(s.where.GetBase(), "/")+underBase); ok {
			o[field] = ownSecrets + name
		}
	}
}

func prepareSecret(ctx context.Context, it *item) error {
	s, p := it.in, it.in.plan
	given, refreshToken, err := p.material.of(it)
	if err != nil {
		return err
	}
	fields := without(it.fields(object{"ref": s.id(), "path": secretPath(it.name)}), "env", "fields", "sharedWith")
	it.extra = only(it.wanted, "env", "fields")
	if refresh := fields.Object("refresh"); refresh != nil {
		fields["refresh"] = without(refresh, "refreshTokenEnv")
	}
	request, err := putBy(it, p.egress.SetSecret, fields)
	if err != nil {
		return err
	}
	if request.Material = string(given); refreshToken != "" {
		request.Refresh.RefreshToken = refreshToken
	}
	for _, ref := range it.wanted.List("sharedWith") {
		id, err := s.resolve(ctx, ref.(string))
		if err != nil {
			return inField("sharedWith", err)
		}
		request.SharedWith = append(request.SharedWith, id)
	}
	preview, err := p.vault.Preview(ctx, &egressv1.PreviewRequest{Namespace: p.root.id(), At: s.where, Secret: request})
	if err != nil {
		return err
	}
	// Client credentials are all in another secret.
	refresh := it.given.Object("refresh")
	needsNone := refresh["clientSecret"] != nil && refresh["refreshTokenEnv"] == nil && it.given["env"] == nil
	if given == "" && refreshToken == "" && (!needsNone || hasForeignToken(ctx, s, it)) {
		it.put = nil
	}
	it.otherMaterial = preview.GetOtherMaterial()
	it.wanted, err = declaredSecret(ctx, s, preview.GetSecret())
	return err
}

// hasForeignToken reports whether a secret exists that no apply made, so that it may have a refresh token which setting
// it again would lose.
func hasForeignToken(ctx context.Context, s *scope, it *item) bool {
	return !s.records[it.key()].GetMade() && inVault(ctx, s, secretPath(it.name))
}

// checkMaterial refuses a change of a secret whose material is not at hand. A context that follows a template keeps what it has.
func checkMaterial(ctx context.Context, it *item) error {
	s := it.in
	if client := it.wanted.Object("refresh").Text("clientSecret"); client != "" {
		if err := checkSecret(ctx, s, client); err != nil {
			return inField("refresh.clientSecret", err)
		}
	}
	why := "is not in the vault"
	if it.action == update {
		why = "changes, and a secret is set only with its material"
	}
	variable := cmp.Or(it.given.Text("env"), it.given.Object("refresh").Text("refreshTokenEnv"))
	switch {
	case it.put != nil || s.trial:
		return nil
	case s.plan.material.byName != nil:
		return errs.BadRequest.Errorf("%s %s; give it in secrets", it.label(), why)
	case s.follows:
		it.action, it.wanted = "", nil
		s.plan.note("%s %s; create that context again, with the secret", it.label(), why)
		return nil
	case variable != "":
		return errs.BadRequest.Errorf("env: %s is not set, and %s %s", variable, it.label(), why)
	}
	return errs.BadRequest.Errorf("%s %s; name the environment variable that has it with env, or use `itx secrets set`", it.label(), why)
}

func inVault(ctx context.Context, s *scope, path string) bool {
	if s.node == nil {
		return false
	}
	all, err := secretsOf(ctx, s)
	s.plan.failure = cmp.Or(s.plan.failure, err)
	return slices.ContainsFunc(all, func(secret *egressv1.Secret) bool { return secret.GetPath() == path })
}

// checkSecret returns an error unless the context will have a secret that something names.
func checkSecret(ctx context.Context, s *scope, path string) error {
	name := strings.TrimPrefix(path, projectSecrets)
	if s.trial || strings.HasPrefix(name, "/") { // An absolute path is checked when it is used.
		return nil
	}
	for at := s; at != nil; at = at.parent {
		it := at.item(secretsSection, name)
		if it != nil && it.given != nil || (it == nil || it.action != remove) && inVault(ctx, at, path) {
			return nil
		}
	}
	return errs.NotFound.Errorf("the secret %s is neither declared nor in the vault", path)
}

// secretChanges reports whether the plan sets a secret that the context could name by a path.
func (s *scope) secretChanges(path string) bool {
	for ; s != nil; s = s.parent {
		if it := s.item(secretsSection, strings.TrimPrefix(path, projectSecrets)); it != nil && (it.action != "" || it.wanted == nil) {
			return true
		}
	}
	return false
}

// secretsNamedBy returns the paths of the secrets that a mount names.
func secretsNamedBy(mount object) (paths []string) {
	for _, path := range slices.Concat([]any{mount["secret"]}, slices.Collect(maps.Values(mount.Object("secrets")))) {
		if path, ok := path.(string); ok {
			paths = append(paths, path)
		}
	}
	for _, v := range slices.Concat([]any{mount["url"], mount["specUrl"], mount["baseUrl"]}, slices.Collect(maps.Values(mount.Object("headers")))) {
		text, _ := v.(string)
		_, _ = placeholder.Replace(text, func(found placeholder.Placeholder) (string, error) { // One that is malformed is refused when it is used.
			paths = append(paths, found.Path)
			return "", nil
		})
	}
	slices.Sort(paths)
	return paths
}
