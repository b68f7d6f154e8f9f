package cli

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/itx/itx/client"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cli/bundler"
	"github.com/itx/itx/internal/cli/stdio"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/text/setupfile"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
)

// The files that `itx init` writes.
const (
	setupName  = "itx.yaml"
	schemaName = "itx.schema.json"
)

//go:embed init.yaml
var firstSetup string

func initCommand(a *app) *cobra.Command {
	cmd := command("init [DIR]", "Write a small itx.yaml that works, and its schema for editors")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		dir := cmp.Or(filepath.Join(args...), ".")
		name := filepath.Join(dir, setupName)
		if _, err := os.Lstat(name); err == nil {
			return client.Conflict.Errorf("%s exists already, and was left as it is; `itx schema` prints its schema", name)
		}
		if err := os.MkdirAll(dir, 0o755); err != nil { //nolint:gosec // Nothing in it is secret.
			return err
		}
		for path, text := range map[string]string{name: firstSetup, filepath.Join(dir, schemaName): setupfile.Schema()} {
			if err := os.WriteFile(path, []byte(text), 0o644); err != nil { //nolint:gosec // Nothing in it is secret.
				return err
			}
		}
		return a.io.PrintEither(map[string]string{"file": name}, fmt.Sprintf("wrote %s and %s; `itx apply` sets the project up", name, schemaName))
	}
	return cmd
}

func schemaCommand(a *app) *cobra.Command {
	cmd := command("schema", "Print the JSON Schema of itx.yaml")
	cmd.Example = "  itx schema > itx.schema.json"
	cmd.RunE = func(*cobra.Command, []string) error { return a.io.Write(setupfile.Schema()) }
	return cmd
}

func exportCommand(a *app) *cobra.Command {
	cmd := a.client("export", "Print the project's set-up as an itx.yaml, with no secret's material", func(ctx context.Context, s session, _ []string) error {
		reply, err := registryv1.NewSetupServiceClient(s.Conn()).Export(ctx, &registryv1.ExportRequest{Ref: s.here.Ref()})
		if err != nil || a.io.JSON {
			return a.finish(err, reply, "")
		}
		setup, problems := setupfile.Project.Check(value.Value(reply.GetSetup()), nil)
		if len(problems) > 0 {
			return fmt.Errorf("the server's set-up is not one that this command can write; upgrade it: %w", problems.Err(errs.BadRequest, ""))
		}
		text, err := setupfile.Write(setup)
		if err != nil {
			return err
		}
		printNotes(a, reply.GetNotes())
		return a.io.Write(text)
	})
	cmd.Example = "  itx export > itx.yaml"
	return cmd
}

// An application is one run of `itx apply`.
type application struct {
	*app
	name    string
	vars    []string
	yes     bool
	file    *setupfile.File
	request *registryv1.ApplyRequest
}

func applyCommand(a *app) *cobra.Command {
	ap := &application{app: a, request: new(registryv1.ApplyRequest)}
	cmd := command("apply", "Make the project match itx.yaml")
	cmd.Long = `Check a file that declares a project, show what will change, and change only that. If it is cut short, no
capability is without its guards, and running it again finishes the rest.`
	cmd.Example = "  itx apply --dry-run\n  STRIPE_KEY=… itx apply -c production --var api=https://api.stripe.com --prune"
	flags := cmd.Flags()
	flags.StringVarP(&ap.name, "file", "f", setupName, "the `file`, or - for standard input")
	flags.StringArrayVar(&ap.vars, "var", nil, "sets one of the file's variables, as `NAME=VALUE`")
	flags.BoolVar(&ap.request.DryRun, "dry-run", false, "only show what would change")
	flags.BoolVar(&ap.request.Prune, "prune", false, "remove what an earlier apply made and the file no longer has")
	flags.BoolVarP(&ap.yes, "yes", "y", false, "let --prune delete contexts and secrets without asking")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error { return ap.read(cmd.Context()) }
	cmd.RunE = a.oneShot(ap.run)
	return cmd
}

// parseAssignments reads the values of a flag that are each NAME=VALUE.
func parseAssignments(flag string, given []string) (map[string]string, error) {
	values := map[string]string{}
	for _, assignment := range given {
		name, text, ok := strings.Cut(assignment, "=")
		if !ok || name == "" {
			return nil, client.BadRequest.Errorf("each --%s is a name, an equals sign and a value", flag)
		}
		values[name] = text
	}
	return values, nil
}

// read checks the file, and makes the request of it.
func (ap *application) read(ctx context.Context) error {
	vars, err := parseAssignments("var", ap.vars)
	if err != nil {
		return err
	}
	text, err := ap.io.ReadText(ctx, ap.name, limits.MessageBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return client.NotFound.Errorf("there is no %s; name the file with -f, or write one with `itx init` or `itx export`", ap.name)
	} else if err != nil {
		return err
	}
	file, problems := setupfile.Read(text, vars, besideSetup{ctx, ap.app, filepath.Dir(ap.name)})
	if len(problems) > 0 {
		return problems.Err(errs.BadRequest, stdio.NameOf(ap.name))
	}
	environment := map[string]string{}
	for _, name := range file.Environment {
		environment[name] = os.Getenv(name)
	}
	ap.file, ap.request.Setup, ap.request.Environment = file, string(value.Of(file.Setup)), string(value.Of(environment))
	return nil
}

func (ap *application) run(ctx context.Context, s session, _ []string) error {
	send := func(dryRun bool) (*registryv1.ApplyResponse, error) {
		request := proto.CloneOf(ap.request)
		request.Ref, request.DryRun = s.here.Ref(), dryRun
		reply, err := registryv1.NewSetupServiceClient(s.Conn()).Apply(ctx, request)
		if err != nil && setupfile.ProblemsOf(err) != nil {
			err = ap.file.Locate(setupfile.ProblemsOf(err)).Err(errs.From(err).Code, stdio.NameOf(ap.name))
		}
		return reply, err
	}
	plan, err := send(true)
	if err == nil && !ap.io.JSON {
		printNotes(ap.app, plan.GetNotes())
		err = ap.io.Write(stdio.Printable(describeChanges(plan.GetChanges())))
	}
	if err != nil {
		return err
	}
	if ap.request.GetDryRun() {
		return ap.conclude(plan, "would be made")
	}
	if err := ap.confirm(ctx, plan); err != nil {
		return err
	}
	made, err := send(false)
	if err != nil {
		return err
	}
	return ap.conclude(made, "made")
}

// confirm asks before a plan deletes data.
func (ap *application) confirm(ctx context.Context, plan *registryv1.ApplyResponse) error {
	for _, change := range plan.GetChanges() {
		if change.GetDeletesData() {
			ap.request.Confirm = append(ap.request.Confirm, change.GetAt())
		}
	}
	doomed := stdio.Printable(naming.Clip(strings.Join(ap.request.GetConfirm(), ", "), 1000))
	switch {
	case doomed == "" || ap.yes:
		return nil
	case !stdio.IsTerminal(ap.io.In):
		return client.Conflict.Errorf("pruning would delete %s for good, so nothing was changed; give --yes to go on", doomed)
	}
	return ap.io.Confirm(ctx, "Delete "+doomed+" for good?")
}

func (ap *application) conclude(reply *registryv1.ApplyResponse, outcome string) error {
	var text strings.Builder
	for _, change := range reply.GetChanges() {
		if change.GetUrl() != "" {
			fmt.Fprintf(&text, "%s receives at %s\n", change.GetAt(), change.GetUrl())
		}
	}
	switch n := len(reply.GetChanges()); n {
	case 0:
		text.WriteString("no changes")
	case 1:
		text.WriteString("1 change " + outcome)
	default:
		fmt.Fprintf(&text, "%d changes %s", n, outcome)
	}
	return ap.io.PrintEither(value.Value(apijson.Marshal(reply)), stdio.Printable(text.String()))
}

func printNotes(a *app, notes []string) {
	for _, note := range notes {
		a.io.Note("note: %s", stdio.Printable(note))
	}
}

// describeChanges returns a line for each change, and for each field that it changes.
func describeChanges(changes []*registryv1.SetupChange) string {
	var text strings.Builder
	for _, change := range changes {
		text.WriteString(map[string]string{"create": "+ ", "update": "~ ", "remove": "- "}[change.GetAction()] + change.GetAt())
		if change.GetDeletesData() {
			text.WriteString(" (deletes data)")
		}
		for _, field := range change.GetFields() {
			if text.WriteString("\n    " + field.GetName()); field.GetTo() != "" {
				fmt.Fprintf(&text, ": %s -> %s", field.GetFrom(), field.GetTo())
			}
		}
		text.WriteString("\n")
	}
	return text.String()
}

// besideSetup reads the files that a set-up names, from its folder. It ignores how their lines end, so that a checkout
// on another system changes nothing.
type besideSetup struct {
	ctx context.Context
	app *app
	dir string
}

func (b besideSetup) path(name string) string {
	if name = filepath.FromSlash(strings.ReplaceAll(name, `\`, "/")); !filepath.IsAbs(name) {
		name = filepath.Join(b.dir, name)
	}
	if name == "-" {
		return "./-"
	}
	return name
}

func (b besideSetup) read(path string) (string, error) { return b.app.io.ReadProse(b.ctx, path) }

func (b besideSetup) Text(name string) (string, error) { return b.read(b.path(name)) }

func (b besideSetup) Script(name string) (string, error) {
	text, err := b.Text(name)
	if err != nil {
		return "", err
	}
	return bundler.Script(b.path(name), text, b.read)
}

func (b besideSetup) Module(name, export string) (setupfile.Object, error) {
	module, err := bundler.Module(b.path(name), b.read)
	if err != nil {
		return nil, err
	}
	main, class := filepath.Base(b.path(name))+".bundle.js", module.Describe(cmp.Or(export, "default"))
	return setupfile.Project.Field("code").Item().FromAPI(value.Of(map[string]any{
		"mainModule": main, "modules": map[string]string{main: module.Code}, "instructions": class.Instructions, "types": class.Types, "members": class.Members,
	})), nil
}
