package cli

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cli/mcpconfig"
	"github.com/itx/itx/internal/cli/stdio"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/mcpclient"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/sdk/typescript"
)

// maxConfigBytes has room for Claude Code's file, which holds its history too.
const maxConfigBytes = 64 << 20

// A configured is a server of a client's file, and the name of its capability.
type configured struct {
	mcpconfig.Server
	capability string
}

// readServers reads a client's file. A server whose name is one of itx's own, such as "fetch", gets another, so that it shadows nothing.
func (a *app) readServers(ctx context.Context, path string) ([]configured, error) {
	text, err := a.io.ReadText(ctx, path, maxConfigBytes)
	if err != nil {
		return nil, err
	}
	servers, err := mcpconfig.Parse(text, path)
	all, names := make([]configured, len(servers)), naming.Names{}
	for i, server := range servers {
		name := cmp.Or(mcpconfig.SafeName(server.Name), "server")
		if naming.Reserved(name) || slices.Contains(builtInNames(), name) {
			name += "_mcp"
		}
		all[i] = configured{server, names.Claim(name)}
	}
	return all, err
}

// builtInNames returns the verbs and the defaults that every handle has.
var builtInNames = sync.OnceValue(func() (names []string) {
	for _, declared := range regexp.MustCompile(`(?ms)^export interface (?:Defaults|Kernel)\b.*?^\}`).FindAllString(typescript.Types, -1) {
		for _, member := range regexp.MustCompile(`(?m)^  (?:readonly )?(\w+)[:(<]`).FindAllStringSubmatch(declared, -1) {
			names = append(names, member[1])
		}
	}
	return names
})

// An imported says what became of one server.
type imported struct {
	Name       string `json:"name"`
	Capability string `json:"capability,omitzero"`
	// State is "mounted", "local" or "skipped".
	State      string `json:"state"`
	Reason     string `json:"reason,omitzero"`
	ConnectURL string `json:"connectUrl,omitzero"`
}

func (i imported) String() string {
	switch name := stdio.Printable(i.Name); {
	case i.State == "skipped":
		return fmt.Sprintf("%s: skipped: %s", name, stdio.Printable(i.Reason))
	case i.State == "local":
		return fmt.Sprintf("%s: local, as %s; its command and keys stay on this machine", name, i.Capability)
	case i.ConnectURL != "":
		return fmt.Sprintf("%s: mounted as %s; sign in at %s", name, i.Capability, i.ConnectURL)
	default:
		return fmt.Sprintf("%s: mounted as %s", name, i.Capability)
	}
}

func mcpImport(a *app) *cobra.Command {
	var permit []string
	cmd := command("import FILE", "Take the servers in an MCP client's file")
	cmd.Long = `Take the servers in the file of an MCP client, such as Claude, Cursor, VS Code or Windsurf.

Each remote server is mounted, with its keys moved to the vault, or with a link to sign in at. The local ones
keep their commands and keys in the file: ` + "`itx provide --from FILE`" + ` runs them all. The file is not changed.

Agents must ask before they call a tool that does not say that it is read-only. At a terminal, you are asked
once for each server whether they need not.`
	cmd.Example = `  itx mcp import ~/.cursor/mcp.json`
	cmd.Flags().StringSliceVar(&permit, "permit", nil, "the `names` of the servers, or all, whose tools agents may call without asking")
	cmd.RunE = a.oneShot(func(ctx context.Context, s session, args []string) error {
		servers, err := a.readServers(ctx, args[0])
		if err != nil {
			return err
		}
		var results []imported
		states := map[string]int{}
		for _, server := range servers {
			result := importServer(ctx, s, server)
			results, states[result.State] = append(results, result), states[result.State]+1
			if !a.io.JSON {
				err = a.io.Print(result.String())
			}
			if err == nil && result.State != "skipped" {
				err = a.offerPermission(ctx, s, server, permit)
			}
			if err := cmp.Or(err, context.Cause(ctx)); err != nil {
				return err
			}
		}
		if a.io.JSON {
			err = a.io.PrintValue(value.Of(results))
		} else if states["local"] > 0 {
			err = a.io.Print("Run the local servers with: itx provide --from " + shellWord(args[0]))
		}
		if states["skipped"] == len(results) {
			return client.BadRequest.Errorf("no server of %s could be taken", stdio.NameOf(args[0]))
		}
		return err
	})
	return cmd
}

// shellWord returns a text as one word of a shell's command.
func shellWord(text string) string {
	if regexp.MustCompile(`^[\w./-]+$`).MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// offerPermission lets agents call all of a server's tools, if the flag or the user at the terminal says so.
func (a *app) offerPermission(ctx context.Context, s session, server configured, permit []string) (err error) {
	wanted := slices.Contains(permit, "all") || slices.Contains(permit, server.Name)
	if permit == nil {
		wanted, err = a.io.YesOrNo(ctx, fmt.Sprintf("  May agents call every tool of %s without asking, those that write too?", server.capability))
	}
	if wanted && err == nil {
		_, err = s.egress.Permit(ctx, &egressv1.PermitRequest{Ref: s.here.Ref(), Path: []string{server.capability}})
	}
	return err
}

func importServer(ctx context.Context, s session, server configured) imported {
	result, err := imported{Name: server.Name, Capability: server.capability, State: "local"}, server.Problem
	switch {
	case err != nil:
	case server.URL != "":
		result.State = "mounted"
		result.ConnectURL, err = mountServer(ctx, s, server)
	case server.Dir == "":
		_, err = exec.LookPath(server.Argv[0])
	}
	if err != nil {
		return imported{Name: server.Name, State: "skipped", Reason: err.Error()}
	}
	return result
}

// mountServer moves a remote server's keys to the vault, and mounts it. It returns a link if someone must sign in.
func mountServer(ctx context.Context, s session, server configured) (connectURL string, _ error) {
	address, headers, err := server.WithoutKeys(func(origin string, key mcpconfig.Key) (string, error) {
		stored, err := s.egress.SetSecret(ctx, &egressv1.SetSecretRequest{
			Ref: s.here.Ref(), Path: "~/mcp/" + server.capability + "/" + key.Name, Material: string(value.Of(key.Text)), Origins: []string{origin}, Places: []string{key.Place},
		})
		return client.GetSecret(stored.GetSecret().GetAbsolutePath()), err
	})
	if err != nil {
		return "", err
	}
	invoke := func(args string, path ...string) error {
		_, err := s.registry.Invoke(ctx, &registryv1.InvokeRequest{Ref: s.here.Ref(), Path: path, Args: args})
		return err
	}
	options := map[string]any{"name": server.capability, "url": address, "headers": headers}
	if err = invoke(string(value.Array(value.Of(options))), "mcp", "mount"); errs.ReasonOf(err) != mcpclient.Unauthorized || headers["authorization"] != "" {
		return "", err
	}
	options["oauth"] = true
	if err := invoke(string(value.Array(value.Of(options))), "mcp", "mount"); err != nil {
		return "", err
	}
	return client.ConnectURL(invoke("[]", server.capability, "listTools")), nil
}
