// Package mcpserver offers a context to an MCP client, as four tools. It keeps no state: each call is one of the
// registry's confined RPCs.
package mcpserver

import (
	"context"
	_ "embed"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/schema"
	"github.com/itx/itx/internal/wire/value"
)

//go:embed tools.json
var toolsJSON string

const instructions = "itx has this project's tools and APIs behind one handle. Find what you need with `search`, " +
	"and call it from a script with `exec_typescript`. Keys are filled in for you, and some calls wait for a person's approval."

// A Server has the tools.
type Server struct {
	*mcp.Server
	registry registryv1.RegistryServiceClient
	ref      func(context.Context) string
}

// New returns a server whose calls go to conn, at the ref that a call's context gives.
func New(conn grpc.ClientConnInterface, version string, ref func(context.Context) string) *Server {
	s := &Server{registry: registryv1.NewRegistryServiceClient(conn), ref: ref}
	s.Server = mcp.NewServer(&mcp.Implementation{Name: "itx", Version: version}, &mcp.ServerOptions{
		Instructions: instructions,
		// The SDK answers for prompts and resources, with empty lists, so they must be declared.
		Capabilities: &mcp.ServerCapabilities{Tools: new(mcp.ToolCapabilities), Prompts: new(mcp.PromptCapabilities), Resources: new(mcp.ResourceCapabilities)},
	})
	var tools []struct {
		Name        string         `json:"name"`
		Description []string       `json:"description"`
		ReadOnly    bool           `json:"readOnly"`
		InputSchema jsontext.Value `json:"inputSchema"`
	}
	if err := value.Value(toolsJSON).Decode(&tools); err != nil {
		panic(err)
	}
	handlers := map[string]handler{"exec_typescript": s.exec, "wait": s.wait, "search": s.search, "describe": s.describe}
	for _, tool := range tools {
		s.AddTool(&mcp.Tool{
			Name: tool.Name, Description: strings.Join(tool.Description, "\n"), InputSchema: tool.InputSchema, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: tool.ReadOnly},
		}, toolOf(value.Value(tool.InputSchema), handlers[tool.Name]))
	}
	return s
}

// A handler returns a tool's result, which is sent as a JSON object. A [report] with an error counts as a failure.
type handler func(ctx context.Context, args arguments) (any, error)

// toolOf checks a call's arguments and passes them to handle. A failure is the tool's result and not an error of the
// protocol, so that the model reads it.
func toolOf(inputSchema value.Value, handle handler) mcp.ToolHandler {
	var table schema.Table
	root, _ := schema.Parse(inputSchema) // New has decoded it, so it is well-formed.
	id := table.Read(root)
	return func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		text, ok := ctx.Value(detached{}).(value.Value)
		if !ok {
			text = value.Value(request.Params.Arguments)
		}
		var outcome any
		args, err := readArguments(table, id, text)
		if err == nil {
			outcome, err = handle(ctx, args)
		}
		r, _ := outcome.(report)
		if err != nil {
			r = report{}
			r.fail(errs.From(err))
			outcome = r
		}
		result := value.Of(outcome)
		content := append([]mcp.Content{&mcp.TextContent{Text: string(result)}}, r.media...)
		return &mcp.CallToolResult{Content: content, StructuredContent: jsontext.Value(result), IsError: r.Error != nil}, nil
	}
}

func (s *Server) exec(ctx context.Context, args arguments) (any, error) {
	reply, err := s.registry.RunConfined(ctx, &registryv1.RunConfinedRequest{
		Ref: s.ref(ctx), Code: args.Code, Vars: string(args.Vars), TimeoutMs: args.TimeoutMs, WaitMs: args.WaitMs,
	})
	return reportOf(reply.GetRun(), reply.GetApprovalIds()), err
}

func (s *Server) wait(ctx context.Context, args arguments) (any, error) {
	reply, err := s.registry.AwaitConfined(ctx, &registryv1.AwaitConfinedRequest{Ref: s.ref(ctx), ExecutionId: args.ExecutionID, WaitMs: args.WaitMs})
	return reportOf(reply.GetRun(), reply.GetApprovalIds()), err
}

func (s *Server) invoke(ctx context.Context, name string, args ...value.Value) (value.Value, error) {
	reply, err := s.registry.InvokeConfined(ctx, &registryv1.InvokeConfinedRequest{Ref: s.ref(ctx), Path: []string{name}, Args: string(value.Array(args...))})
	return value.Value(reply.GetResult()), err
}
