package mcpclient

import (
	"cmp"
	"context"
	"maps"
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
	maxSchemaBytes      = 256 << 10
)

// An Offer lists a server's tools and built-in members at the time of [Client.Discover]. Its JSON is enough to call them.
type Offer struct {
	Members      []*registryv1.Member `json:"-"`
	Instructions string               `json:"-"`
	// InputSchemas has those of the tools as the server gave them, by member. Very large ones are left out.
	InputSchemas map[string]value.Value `json:"-"`

	Targets map[string]target `json:"targets"`
	Schemas schema.Table      `json:"schemas"`
	// Stateful says that the server did not speak the stateless revision.
	Stateful bool `json:"stateful,omitzero"`
}

// A target is the request that a member stands for.
type target struct {
	Method   string    `json:"method"`
	Tool     string    `json:"tool,omitzero"`
	Argument schema.ID `json:"argument,omitzero"`
	// AsTask says that the server runs the tool only as a task.
	AsTask bool `json:"asTask,omitzero"`
	// Structured says that the tool has an output schema.
	Structured bool `json:"structured,omitzero"`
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
const contentType = "/* Text stays a string, even if it is JSON. */ string | { content: { type: string; text?: string; data?: string; mimeType?: string }[] }"

const instructions = "An MCP server. Each tool takes one object, and throws if it fails. Images beside a tool's data are in its `content`."

// Pending returns the offer of a server that cannot be asked yet. It has only the member that lists the tools.
func Pending() *Offer {
	o := &Offer{Targets: map[string]target{}, Instructions: instructions + "\nIts tools are listed once an account is connected: listTools() gives the link."}
	o.addBuiltIns(map[string]value.Value{"tools": "{}"}, naming.Names{}, map[string]bool{})
	return o
}

// ListsTools reports whether the member at a path is the one that lists the server's tools.
func (o *Offer) ListsTools(path []string) bool {
	return o.Targets[strings.Join(path, ".")].Method == "tools/list"
}

// ToolLister returns the name of that member.
func (o *Offer) ToolLister() string {
	for name := range o.Targets {
		if o.ListsTools([]string{name}) {
			return name
		}
	}
	return builtIns[0].name
}

// Discover lists a server's tools, and adds the built-in members.
func (c Client) Discover(ctx context.Context) (*Offer, error) {
	return c.Extend(ctx, &Offer{Targets: map[string]target{}})
}

// Extend returns a copy of an offer that also has what the server has gained. The earlier members keep all their spellings.
func (c Client) Extend(ctx context.Context, before *Offer) (*Offer, error) {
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
	o := &Offer{
		Members: slices.Clip(before.Members), Targets: maps.Clone(before.Targets), Schemas: slices.Clip(before.Schemas), InputSchemas: map[string]value.Value{},
		Instructions: strings.TrimSpace(instructions + "\n" + naming.Clip(session.Instructions, maxInstructionBytes/2)), Stateful: session.Version != stateless,
	}
	names, known, earlier := naming.Names{}, map[string]bool{}, map[string]bool{}
	for name, t := range before.Targets {
		names[name], known[t.Tool], earlier[naming.Camel(name)] = 1, true, true
	}
	taken := maps.Clone(earlier)
	for i, text := range tools {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		tool, err := schema.Parse(text)
		wanted := tool.Get("name").Str()
		switch {
		case max(len(tools), len(o.Members)) > maxTools:
			return nil, errs.LimitExceeded.Errorf("the MCP server has %d tools, and the limit is %d", max(len(tools), len(o.Members)), maxTools)
		case err != nil || wanted == "":
			return nil, errs.CapabilityError.Errorf("tool %d of the MCP server has no name, or repeats a key", i+1)
		case known[wanted]:
			continue
		}
		name := names.Claim(wanted)
		for earlier[naming.Camel(name)] {
			name = names.Claim(wanted)
		}
		o.addTool(name, tool)
		taken[naming.Camel(name)] = true
	}
	if o.addBuiltIns(session.Capabilities, names, taken); len(o.Members) == 0 {
		return nil, errs.CapabilityError.Errorf("the MCP server has no tools, resources or prompts")
	}
	return o, nil
}

// addBuiltIns adds those that a server's capabilities allow, and that are not there yet. taken has the names in camelCase.
func (o *Offer) addBuiltIns(capabilities map[string]value.Value, names naming.Names, taken map[string]bool) {
	present := map[string]bool{}
	for _, t := range o.Targets {
		present[t.Method] = true
	}
	for _, b := range builtIns {
		if name := b.name; capabilities[b.needs] != "" && !present[b.method] {
			if taken[name] {
				name = naming.Camel("mcp " + name)
			}
			name = names.Claim(name)
			o.Members = append(o.Members, &registryv1.Member{Name: name, Instructions: b.instructions, Types: b.types, ReadOnly: true})
			o.Targets[name] = target{Method: b.method}
		}
	}
}

func (o *Offer) addTool(name string, tool *schema.Datum) {
	input, output := tool.Get("inputSchema"), tool.Get("outputSchema")
	t := target{Method: "tools/call", Tool: tool.Get("name").Str(), Argument: o.Schemas.Read(input), Structured: !output.Absent(), Mirrors: map[string][]string{}}
	t.AsTask = tool.Get("execution").Get("taskSupport").Str() == "required"
	findMirrors(input, nil, t.Mirrors)
	if t.Argument != 0 {
		if text := input.JSON(); len(text) <= maxSchemaBytes {
			o.InputSchemas[name] = text
		}
	}
	result := contentType
	if t.Structured {
		var table schema.Table
		id := table.Read(output)
		result = table.Result(id)
	}
	about := strings.TrimSpace(cmp.Or(tool.Get("description").Str(), tool.Get("title").Str()))
	o.Targets[name] = t
	o.Members = append(o.Members, &registryv1.Member{
		Name: name, Instructions: naming.Clip(about, maxInstructionBytes), Types: o.Schemas.Signature(t.Argument, result),
		ReadOnly: tool.Get("annotations").Get("readOnlyHint").IsTrue(),
	})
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
