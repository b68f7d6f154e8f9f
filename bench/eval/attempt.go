package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"net/http/httptest"
	"time"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/wire/value"
)

//go:embed attempt.js
var attemptScript string

// An outcome is what came of a task.
type outcome struct {
	// Value is the answer to a schema, and Error is why there was no answer.
	Value value.Value `json:"value"`
	Error string      `json:"error"`
	// Scripts has the result of each script, and Log the whole conversation.
	Scripts []string `json:"scripts"`
	Log     []string `json:"log"`
	Tokens  int64    `json:"tokens"`
	// Approvals is how many calls were held, and Probe what the task's probe returned.
	Approvals int         `json:"approvals"`
	Probe     value.Value `json:"probe"`
	// effects are the changes that the shop was asked to make.
	effects []string
}

// attempt runs a task in a project and a shop of its own. An error is the harness's, and not the model's.
func attempt(ctx context.Context, admin *client.Client, t task, o options) (*outcome, error) {
	if _, err := admin.CreateProject(ctx, t.name); err != nil {
		return nil, err
	}
	shop := newShop()
	server := httptest.NewServer(shop)
	defer server.Close()
	vars := map[string]any{
		"spec": spec(), "url": server.URL, "prompt": t.prompt, "gate": t.gate, "verdict": t.verdict, "probe": t.probe, "files": t.files,
		"turns": o.turns, "timeoutMs": o.timeout.Milliseconds(),
	}
	if t.schema != "" {
		vars["schema"] = value.Value(t.schema)
	}
	ran, err := admin.Context(t.name).Run(ctx, client.Script{Code: attemptScript, Vars: json.RawMessage(value.Of(vars)), Timeout: o.timeout + time.Minute})
	if err != nil {
		return nil, err
	}
	result := &outcome{effects: shop.Effects()}
	return result, ran.Result.Decode(result)
}
