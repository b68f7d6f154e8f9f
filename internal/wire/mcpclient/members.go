package mcpclient

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/schema"
	"github.com/itx/itx/internal/wire/value"
)

const (
	maxPages = 1000
	// maxTools leaves room for the built-ins among an entry's 50,000 members.
	maxTools            = 49_990
	maxInstructionBytes = 4 << 10
)

// An Offer lists a server's tools and built-in members at the time of [Client.Discover]. Its JSON is enough to call them.
type Offer struct {
	Members      []*registryv1.Member `json:"-"`
	Instructions string               `json:"-"`

	Targets map[string]target `json:"targets"`
	Schemas schema.Table      `json:"schemas"`
}

// A target is the request that a member stands for.
type target struct {
	Method   string    `json:"method"`
	Tool     string    `json:"tool,omitzero"`
	Argument schema.ID `json:"argument,omitzero"`
	// AsTask says that the server runs the tool only as a task.
	AsTask bool `json:"asTask,omitzero"`
	// Mirrors has the path of each argument that is also sent as a header.
	Mirrors map[string][]string `json:"mirrors,omitzero"`
}

// lists maps each listing method to the member of its result that holds the items.
var lists = map[string]string{"tools/list": "tools", "resources/list": "resources", "resources/templates/list": "resourceTemplates", "prompts/list": "prompts"}

// builtIns are the members that are added to the tools. Each is added only if the server has the capability that it needs.
var builtIns = []struct{ needs, name, method, instructions, types string }{
	{"tools", "listTools", "tools/list", "Lists the server's tools as they are now, with their schemas.",
		"(): Promise<{ name: string; description?: string; inputSchema: object }[]>"},
	{"resources", "listResources", "resources/list", "Lists the server's resources.",
		"(): Promise<{ uri: string; name: string; description?: string; mimeType?: string }[]>"},
	{"resources", "listResourceTemplates", "resources/templates/list", "Lists the patterns of the URIs of further resources.",
		"(): Promise<{ uriTemplate: string; name: string; description?: string }[]>"},
	{"resources", "readResource", "resources/read", "Reads a resource. A blob is in base64.",
		"(args: { uri: string }): Promise<{ contents: { uri: string; mimeType?: string; text?: string; blob?: string }[] }>"},
	{"prompts", "listPrompts", "prompts/list", "Lists the server's prompts.",
		"(): Promise<{ name: string; description?: string; arguments?: { name: string; required?: boolean }[] }[]>"},
	{"prompts", "getPrompt", "prompts/get", "Returns the messages of a prompt.",
		`(args: { name: string; arguments?: Record<string, string> }): Promise<{ messages: { role: "user" | "assistant"; content: any }[] }>`},
}

// contentType is the result of a tool that declares none.
const contentType = "string | { content: { type: string; text?: string; data?: string; mimeType?: string }[] }"

// Discover lists a server's tools, and adds the built-in members.
func (c Client) Discover(ctx context.Context) (*Offer, error) {
	session, _, err := c.session(ctx)
	if err != nil {
		return nil, err
	}
	var tools []value.Value
	if session.Capabilities["tools"] != "" {
		if tools, err = c.list(ctx, "tools/list"); err != nil {
			return nil, err
		}
	}
	if len(tools) > maxTools {
		return nil, errs.LimitExceeded.Errorf("the MCP server has %d tools, and the limit is %d", len(tools), maxTools)
	}
	o, names, taken := &Offer{Targets: map[string]target{}}, naming.Names{}, map[string]bool{}
	for i, text := range tools {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		tool, err := schema.Parse(text)
		if err != nil || tool.Get("name").Str() == "" {
			return nil, errs.CapabilityError.Errorf("tool %d of the MCP server has no name, or repeats a key", i+1)
		}
		name := names.Claim(tool.Get("name").Str())
		o.addTool(name, tool)
		taken[naming.Camel(name)] = true
	}
	for _, b := range builtIns {
		if name := b.name; session.Capabilities[b.needs] != "" {
			if taken[name] {
				name = naming.Camel("mcp " + name)
			}
			name = names.Claim(name)
			o.Members, o.Targets[name] = append(o.Members, &registryv1.Member{Name: name, Instructions: b.instructions, Types: b.types}), target{Method: b.method}
		}
	}
	if len(o.Members) == 0 {
		return nil, errs.CapabilityError.Errorf("the MCP server has no tools, resources or prompts")
	}
	o.Instructions = strings.TrimSpace(fmt.Sprintf("An MCP server with %d tools. Each takes one object, and throws if the tool fails.\n%s",
		len(tools), naming.Clip(session.Instructions, maxInstructionBytes/2)))
	return o, nil
}

func (o *Offer) addTool(name string, tool *schema.Datum) {
	t := target{Method: "tools/call", Tool: tool.Get("name").Str(), Argument: o.Schemas.Read(tool.Get("inputSchema")), Mirrors: map[string][]string{}}
	t.AsTask = tool.Get("execution").Get("taskSupport").Str() == "required"
	findMirrors(tool.Get("inputSchema"), nil, t.Mirrors)
	result := contentType
	if output := tool.Get("outputSchema"); !output.Absent() {
		var table schema.Table
		id := table.Read(output)
		result = table.Result(id)
	}
	about := strings.TrimSpace(cmp.Or(tool.Get("description").Str(), tool.Get("title").Str()))
	o.Targets[name] = t
	o.Members = append(o.Members, &registryv1.Member{Name: name, Instructions: naming.Clip(about, maxInstructionBytes), Types: o.Schemas.Signature(t.Argument, result)})
}

func findMirrors(object *schema.Datum, path []string, mirrors map[string][]string) {
	properties := object.Get("properties")
	for i := 0; properties != nil && i < len(properties.Keys) && len(path) < 16; i++ {
		at := append(slices.Clip(path), properties.Keys[i])
		if header := properties.Items[i].Get("x-mcp-header").Str(); header != "" {
			mirrors["mcp-param-"+strings.ToLower(header)] = at
		}
		findMirrors(properties.Items[i], at, mirrors)
	}
}

// list returns the items of all the pages of a listing.
func (c Client) list(ctx context.Context, method string) (items []value.Value, _ error) {
	params, size := map[string]any{}, 0
	for range maxPages {
		result, err := c.request(ctx, method, params)
		if err != nil {
			return nil, err
		}
		var page map[string]value.Value
		var more []value.Value
		if err := decode(result, &page); err != nil {
			return nil, err
		}
		if err := decode(cmp.Or(page[lists[method]], "[]"), &more); err != nil {
			return nil, err
		}
		items, size = append(items, more...), size+len(result)
		if size > limits.MountReplyBytes {
			return nil, errTooLarge
		}
		cursor := page["nextCursor"]
		if !cursor.IsString() || cursor == `""` {
			return items, nil
		}
		if params["cursor"] == cursor {
			break
		}
		params["cursor"] = cursor
	}
	return nil, errs.LimitExceeded.Errorf("the MCP server's %s repeats a page, or has more than %d", method, maxPages)
}
