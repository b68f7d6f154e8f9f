package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/itx/itx/client"
)

// A job is one call of a feature, which every door can make.
type job struct {
	name string
	path []string
	args string // a JSON array
}

// document returns JSON of about a size that is shaped like an API's reply: many small members, and some text that needs escapes.
func document(size int) string {
	random := rand.New(rand.NewPCG(1, uint64(size))) //nolint:gosec // The same each time.
	var items []string
	for length := 0; length < size; length += len(items[len(items)-1]) + 1 {
		items = append(items, fmt.Sprintf(`{"id":%d,"price":%.2f,"tags":["a","é"],"paid":true,"note":"line\n%x"}`, random.Int32(), random.Float64()*100, random.Uint64()))
	}
	return `{"items":[` + strings.Join(items, ",") + `]}`
}

func asJSON(v any) string { return string(must(json.Marshal(v))) }

// jobsOf prepares a project, and returns a job for each feature with input of a size. api is a server's URL.
func jobsOf(s *stage, project client.Handle, api string, size int) []job {
	data, tag := document(size), fmt.Sprint(size)
	text := asJSON(data)
	call := func(name string, args string, path ...string) job { return job{name, path, "[" + args + "]"} }
	provide := func(name, kind, members string) {
		code := asJSON(`import { DurableObject, WorkerEntrypoint } from "cloudflare:workers"; export class A extends ` + members)
		must(project.Invoke(s.ctx, "provideCapability", client.JSON(`{"name":"`+name+`","capability":{`+kind+`,"source":{"type":"inline","mainModule":"a.js","modules":{"a.js":`+code+`}}}}`)))
	}
	provide("worker"+tag, `"type":"dynamic-worker","entrypoint":"A"`, `WorkerEntrypoint {
		echo(sent) { return sent; }
		async post(url, body) { return (await fetch(url, { method: "POST", body, headers: { authorization: 'Bearer getSecret("/secrets/api")' } })).text(); }
	}`)
	provide("object"+tag, `"type":"dynamic-durable-object","className":"A"`, `DurableObject { n = 0; put(sent) { return this.ctx.storage.put("k" + (this.n++ % 8), [this.n, sent]); } }`)
	must(project.Provide(s.ctx, "live"+tag, client.HandlerFunc(func(_ context.Context, call client.Invocation) (any, error) { return call.Args[0], nil })))
	must(project.Invoke(s.ctx, "secrets.set", map[string]any{"path": "/secrets/api", "material": material, "origins": []string{api}}))
	must(project.At("repos", "config", "commitFiles").Call(s.ctx, map[string]any{"message": "m", "changes": []any{map[string]any{"path": tag, "content": data}}}))
	events := make([]client.EventInput, max(size/payloadBytes, 1))
	for i := range events {
		events[i] = eventOf(0, i)
	}
	must(project.Stream("/read"+tag).Append(s.ctx, events...))

	return []job{
		call("append", `{"type":"t","payload":`+data+`}`, "streams", "/append"+tag, "append"),
		call("read events", `{"limit":10000}`, "streams", "/read"+tag, "getEvents"),
		call("live provider", data, "live"+tag),
		call("worker", data, "worker"+tag, "echo"),
		call("stateful object", data, "object"+tag, "put"),
		call("fetch with a secret", asJSON(api)+","+text, "worker"+tag, "post"),
		call("read a repo's file", `{"path":"`+tag+`"}`, "repos", "config", "readFile"),
		call("write a workspace's file", `"`+tag+`",`+text, "workspace", "writeFile"),
	}
}
