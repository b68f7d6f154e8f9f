package mcpclient

import (
	"cmp"
	"context"
	"encoding/base64"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/schema"
	"github.com/itx/itx/internal/wire/value"
)

// Validate returns the error that a call's path or arguments would give. It asks the server nothing.
func (o *Offer) Validate(path []string, args []value.Value) error {
	_, _, err := o.read(strings.Join(path, "."), args)
	return err
}

func (o *Offer) read(name string, args []value.Value) (target, *schema.Datum, error) {
	t, ok := o.Targets[name]
	if !ok {
		return t, nil, errs.BadRequest.Errorf("an MCP server is not a function; call one of its tools, which itx.search finds")
	}
	argument, err := schema.OneObject(args)
	if err == nil {
		err = o.Schemas.Check(t.Argument, argument)
	}
	if err != nil {
		return t, nil, errs.From(err).Prefixf("%s", name)
	}
	return t, argument, nil
}

// Call calls the member at a path, among those that [Client.Discover] found.
func (c Client) Call(ctx context.Context, o *Offer, path []string, args []value.Value) (value.Value, error) {
	name := strings.Join(path, ".")
	t, argument, err := o.read(name, args)
	if err != nil {
		return "", err
	}

	var result value.Value
	switch t.Method {
	case "tools/call":
		if result, err = c.callTool(ctx, t, argument); err == nil {
			result, err = t.toolResult(name, result)
		}
	case "resources/read":
		result, err = c.get(ctx, t.Method, argument, "uri", "contents")
	case "prompts/get":
		result, err = c.get(ctx, t.Method, argument, "name", "description", "messages")
	default:
		var items []value.Value
		items, err = c.list(ctx, t.Method)
		result = value.Array(items...)
	}
	if err != nil {
		return "", err
	}
	return value.Escape(result), nil
}

// callTool returns the result of a tool, and waits for it if the tool is a task.
func (c Client) callTool(ctx context.Context, t target, argument *schema.Datum) (value.Value, error) {
	params := map[string]any{"name": t.Tool, "arguments": argument.JSON()}
	if t.AsTask {
		params["task"] = struct{}{}
	}
	result, err := c.request(ctx, t.Method, params, t.headers(argument)...)
	var begun struct {
		Task struct {
			ID string `json:"taskId"`
		} `json:"task"`
	}
	if err != nil || !t.AsTask || decode(result, &begun) != nil || begun.Task.ID == "" {
		return result, err
	}
	return c.request(ctx, "tasks/result", map[string]any{"taskId": begun.Task.ID})
}

// get requests the resource or the prompt that argument[key] names, and returns the kept members of the result.
func (c Client) get(ctx context.Context, method string, argument *schema.Datum, key string, kept ...string) (value.Value, error) {
	named := argument.Get(key).Str()
	if named == "" {
		return "", errs.BadRequest.Errorf("%s is required, and must be a string", key)
	}
	params := map[string]any{key: named}
	if more := argument.Get("arguments"); !more.Absent() {
		params["arguments"] = more.JSON()
	}
	result, err := c.request(ctx, method, params, [2]string{"mcp-name", headerValue(named)})
	if err != nil {
		return "", err
	}
	members, err := complete(result)
	shown := map[string]value.Value{}
	for _, name := range kept {
		if members[name] != "" {
			shown[name] = members[name]
		}
	}
	return value.Of(shown), err
}

func (t target) headers(argument *schema.Datum) [][2]string {
	headers := [][2]string{{"mcp-name", headerValue(t.Tool)}}
	for header, path := range t.Mirrors {
		d := argument
		for _, key := range path {
			d = d.Get(key)
		}
		if !d.Absent() && !d.Nests() {
			headers = append(headers, [2]string{header, headerValue(d.Text)})
		}
	}
	return headers
}

// headerValue encodes a text for a header: in base64, unless it is plain ASCII.
func headerValue(text string) string {
	if text == strings.TrimSpace(text) && !strings.HasPrefix(text, "=?base64?") && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	return "=?base64?" + base64.StdEncoding.EncodeToString([]byte(text)) + "?="
}

// complete returns the members of a result. It fails if the server asks the client for more input.
func complete(result value.Value) (members map[string]value.Value, err error) {
	if err = decode(result, &members); err == nil && members["resultType"] == `"input_required"` {
		err = errs.CapabilityError.Errorf("the MCP server asks its client for input, such as a form or a model's reply, which a capability cannot give")
	}
	return members, err
}

// toolResult returns a tool's structured content if it has some, its text if that is all, and else its content.
func (t target) toolResult(name string, result value.Value) (value.Value, error) {
	members, err := complete(result)
	if err != nil {
		return "", err
	}
	content := cmp.Or(members["content"], "[]")
	var blocks, others []value.Value
	if err := decode(content, &blocks); err != nil {
		return "", err
	}
	var texts []string
	for _, block := range blocks {
		if gjson.Get(string(block), "type").Str == "text" {
			texts = append(texts, gjson.Get(string(block), "text").Str)
		} else {
			others = append(others, block)
		}
	}
	structured := members["structuredContent"]
	if structured == value.Null {
		structured = ""
	}
	if structured == "" && t.Structured && len(texts) == 1 { // Its signature promises data, which older servers send only as text.
		if text := value.Value(strings.TrimSpace(texts[0])); text.IsObject() && text.Check() == nil {
			structured = text
		}
	}
	switch {
	case members["isError"] == "true":
		failure := errs.CapabilityError.Errorf("%s failed: %s", name, naming.Clip(strings.Join(texts, "\n"), maxDetailBytes)).Because("tool-error")
		if structured != "" && len(structured) <= maxDetailBytes {
			failure = failure.With("structuredContent", structured)
		}
		return "", failure
	case structured != "":
		return withContent(structured, others), nil
	case len(others) == 0:
		return value.Of(strings.Join(texts, "\n")), nil
	}
	return `{"content":` + content + `}`, nil
}

// withContent adds to structured content the blocks that it cannot hold, such as images: as its member "content",
// with underscores before it if that is taken.
func withContent(structured value.Value, blocks []value.Value) value.Value {
	var members map[string]value.Value
	switch {
	case len(blocks) == 0:
		return structured
	case decode(structured, &members) != nil:
		return `{"structuredContent":` + structured + `,"content":` + value.Array(blocks...) + `}`
	}
	key := "content"
	for members[key] != "" {
		key = "_" + key
	}
	opened := structured[:strings.LastIndexByte(string(structured), '}')]
	if len(members) > 0 {
		opened += ","
	}
	return opened + value.Of(key) + ":" + value.Array(blocks...) + "}"
}
