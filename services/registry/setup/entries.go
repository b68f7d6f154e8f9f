package setup

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/entries"
	"github.com/itx/itx/services/registry/stored"
)

// aliasType is the one type of mount that no default makes. Stored code has the name of its section as its type.
const aliasType = "alias"

// undeclarable is the field that says why no set-up can declare what a context has.
const undeclarable = "undeclarable"

func entriesKind() *kind {
	return &kind{
		sections: []string{mountsSection, codeSection}, step: providing,
		prepare: prepareEntry, check: checkEntry,
		read: func(ctx context.Context, s *scope) (map[string]object, error) {
			current := map[string]object{}
			for _, entry := range s.node.Entries() {
				if name := strings.Join(entry.GetProvided().GetPath(), "."); s.needs(mountsSection, name) {
					var err error
					if current[name], err = readEntry(ctx, s, entry); err != nil {
						return nil, err
					}
				}
			}
			return current, nil
		},
		remove: func(ctx context.Context, it *item) error {
			return errOf(it.in.plan.editor.RevokeCapability(ctx, &registryv1.RevokeCapabilityRequest{Ref: it.in.id(), Name: it.name}))
		},
	}
}

func prepareEntry(ctx context.Context, it *item) (err error) {
	if it.section == codeSection {
		it.wanted["type"] = codeSection
		if modules := it.wanted.Object("modules"); it.wanted["mainModule"] == nil && len(modules) == 1 {
			it.wanted["mainModule"] = slices.Collect(maps.Keys(modules))[0]
		}
	}
	if given := it.wanted.Object("headers"); given != nil {
		headers := object{}
		for name, text := range given {
			headers[strings.ToLower(name)] = text
		}
		if it.wanted["headers"] = headers; len(headers) < len(given) {
			return errs.BadRequest.Errorf("headers: one is given twice, in different cases")
		}
	}
	if ref := it.wanted.Text("context"); ref != "" {
		id, err := it.in.resolve(ctx, ref)
		if err == nil {
			err = setAliased(ctx, it.in, it.wanted, id)
		}
		return inField("context", err)
	}
	return nil
}

// setAliased says which context an alias leads to.
func setAliased(ctx context.Context, s *scope, alias object, id string) error {
	ref, err := s.refOf(ctx, id)
	if alias["context"] = cmp.Or(ref, id); ref == "." {
		delete(alias, "context")
	}
	return err
}

// readEntry returns an entry as a set-up would declare it.
func readEntry(ctx context.Context, s *scope, entry *registryv1.Provision) (object, error) {
	provided, catalogs := entry.GetProvided(), s.plan.editor.Catalogs
	mount := provided.GetLoopback()
	switch {
	case auth.IsConfined(provided.GetInstaller()):
		return object{undeclarable: "confined code provided it"}, nil
	case slices.ContainsFunc(provided.GetPath(), func(segment string) bool { return strings.Contains(segment, ".") }):
		return object{undeclarable: "a segment of its path has a dot"}, nil
	case mount == nil && provided.GetAlias() == nil && provided.GetAddress() == nil:
		return object{undeclarable: "it is live"}, nil
	case provided.GetOptions() != "":
		options, err := catalogs.Options(ctx, s.node, entry)
		return mountOf(mount.GetEntrypoint(), options, nil), err
	case mount != nil && !gjson.Get(mount.GetProps(), "url").Exists():
		return object{"type": mount.GetEntrypoint(), undeclarable: "its document was not kept; declare it, or mount it again"}, nil
	}
	listing, err := listingOf(ctx, s, entry)
	if err != nil {
		return nil, err
	}
	if mount != nil {
		return mountOf(mount.GetEntrypoint(), value.Value(mount.GetProps()), without(listing, "members")), nil
	}
	if alias := provided.GetAlias(); alias != nil {
		listing["type"], listing["path"] = aliasType, alias.GetPath()
		current := shapeOf(mountsSection).FromAPI(value.Of(listing))
		return current, setAliased(ctx, s, current, alias.GetContext())
	}
	address := provided.GetAddress()
	listing["class"] = address.GetClassName()
	current := shapeOf(codeSection).FromAPI(value.Of(listing))
	maps.Copy(current, fromAPI(codeSection, address))
	maps.Copy(current, fromAPI(codeSection, address.GetSource()))
	current["type"] = codeSection
	return current, nil
}

// listingOf returns what an entry says of itself, as the API has it.
func listingOf(ctx context.Context, s *scope, entry *registryv1.Provision) (object, error) {
	provided, catalogs := entry.GetProvided(), s.plan.editor.Catalogs
	texts := &registryv1.Catalog{Instructions: provided.GetInstructions(), Types: provided.GetTypes(), Meta: provided.GetMeta()}
	if provided.GetDetails() != "" {
		var err error
		if texts, err = catalogs.Details(ctx, s.node, entry); err != nil {
			return nil, err
		}
	}
	listing := object{"instructions": texts.GetInstructions(), "types": texts.GetTypes(), "meta": value.Value(cmp.Or(texts.GetMeta(), "null")), "ask": provided.GetAsk()}
	if provided.GetCatalog() == "" {
		return listing, nil
	}
	listed, err := catalogs.Get(ctx, s.node, entry)
	if err != nil {
		return nil, err
	}
	for _, member := range listed.Members {
		listing["members"] = append(listing.List("members"), value.Value(apijson.Marshal(member.Member)))
	}
	return listing, nil
}

// mountOf returns the mount that has the options of a call of `mount`, and some more.
func mountOf(kind string, options value.Value, more object) object {
	fields := object{"type": kind}
	maps.Copy(fields, more)
	for name, v := range gjson.Parse(string(options)).Map() {
		if name == "secret" && v.IsObject() {
			name = "secrets"
		}
		fields[name] = value.Value(v.Raw)
	}
	if given, ok := fields["headers"].(value.Value); ok {
		pairs, _ := capability.Headers(given) // They were checked when it was mounted.
		headers := object{}
		for _, pair := range pairs {
			name := strings.ToLower(pair[0])
			headers[name] = strings.TrimPrefix(headers.Text(name)+", "+pair[1], ", ")
		}
		fields["headers"] = headers
	}
	return shapeOf(mountsSection).FromAPI(value.Of(fields))
}

func checkEntry(ctx context.Context, it *item) error {
	s, p := it.in, it.in.plan
	it.put = func(ctx context.Context) error { return it.staged.Commit(ctx) }
	// A server is asked now only if that changes nothing, and needs nothing that is yet to be set.
	asksServer := it.wanted.Text("type") == "mcp" || it.wanted["specUrl"] != nil
	named := secretsNamedBy(it.wanted)
	later := asksServer && (s.trial || it.wanted["oauth"] != nil || p.rulesChange() || slices.ContainsFunc(named, s.secretChanges))
	if later && !s.trial {
		p.note("%s is checked against its server, and so are its gates, only when it is applied", it.label())
	}
	for _, path := range named {
		if strings.HasPrefix(path, projectSecrets) && checkSecret(ctx, s, path) != nil {
			p.note("%s names the secret %s, which is neither declared nor in the vault", it.label(), path)
		}
	}
	return stage(ctx, it, !later)
}

// stage readies an entry. If its context is yet to be made, the result is good only for checking against.
func stage(ctx context.Context, it *item, load bool) error {
	home, p, kind := it.in.existing(), it.in.plan, it.wanted.Text("type")
	ctx = home.enter(ctx)
	var staged *entries.Staged
	var err error
	if kind == codeSection || kind == aliasType {
		staged, err = stageProvision(ctx, it, home)
	} else {
		options := without(it.fields(object{"name": it.name}), "type", "secrets")
		if it.wanted["secrets"] != nil {
			options["secret"] = it.wanted["secrets"]
		}
		staged, err = p.editor.StageMount(ctx, home.id(), kind, value.Escape(value.Of(options)), load)
	}
	if err != nil {
		return err
	}
	if it.staged = staged; home != it.in {
		staged.Commit = nil
	}
	return nil
}

func stageProvision(ctx context.Context, it *item, home *scope) (*entries.Staged, error) {
	s, p := it.in, it.in.plan
	fields := only(it.wanted, "instructions", "types", "meta", "ask", "members")
	fields["ref"], fields["name"], fields["capability"] = home.id(), it.name, object{}
	request, err := requestOf[registryv1.ProvideCapabilityRequest](fields)
	if err != nil {
		return nil, err
	}
	if it.section == codeSection {
		request.Capability = string(value.Escape(value.Of(addressOf(it.wanted))))
		return p.editor.Stage(ctx, request)
	}
	handle := value.Handle{Path: it.wanted.Path("path")}
	if handle.Context, err = s.resolve(ctx, it.wanted.Text("context")); err != nil {
		return nil, err
	}
	alias, _, err := p.futureRules().NewAlias(ctx, future{s}, strings.Split(it.name, "."), p.grant, handle)
	if err != nil {
		return nil, err
	}
	request.Capability = string(value.Handle{Context: alias.GetContext(), Path: alias.GetPath()}.Value())
	return p.editor.Stage(ctx, request)
}

func addressOf(code object) object {
	address, source := only(code, "entrypoint", "props"), only(code, "mainModule", "modules", "repo", "commit", "path", "bundle")
	if source["type"] = "inline"; code["repo"] != nil {
		source["type"], source["commit"] = "repo", cmp.Or(code.Text("commit"), stored.Latest)
	}
	if address["type"], address["source"] = stored.Worker, source; code["class"] != nil {
		address["type"], address["className"] = stored.Object, code["class"]
	}
	return address
}

// stageEntries readies the entries that the plan could not, now that their contexts and secrets exist. It then checks
// the gates again, so that none of these entries is provided beside a gate that misses it.
func (p *plan) stageEntries(ctx context.Context) error {
	waiting := p.each(func(it *item) bool { return it.is(mountsSection) && it.puts() && it.staged.Commit == nil })
	for _, it := range waiting {
		if err := stage(ctx, it, true); err != nil {
			return p.failed(it, err)
		}
	}
	if len(waiting) > 0 {
		p.checkGates(ctx, p.root.all())
	}
	if len(p.problems) > 0 {
		return p.stopped(errs.BadRequest)
	}
	return p.failure
}
