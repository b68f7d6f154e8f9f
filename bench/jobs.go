package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/itx/itx/client"
)

// A job is a use of a feature, which every door can make.
type job struct {
	name, input string
	// forOwners says that confined code cannot.
	forOwners bool
	// next prepares one call.
	next func() call
}

type call struct {
	path []string
	args []string // each is JSON
}

// callOf returns a call of a path that has spaces between its segments.
func callOf(path string, args ...string) call { return call{strings.Fields(path), args} }

func (c call) list() string       { return "[" + strings.Join(c.args, ",") + "]" }
func (c call) invocation() string { return `{"path":` + asJSON(c.path) + `,"args":` + c.list() + `}` }

// on makes the call through the Go SDK.
func (c call) on(s *stage, project client.Handle) client.Value {
	args := make([]any, len(c.args))
	for i, arg := range c.args {
		args[i] = client.JSON(arg)
	}
	return must(project.At(c.path...).Call(s.ctx, args...))
}

// always returns the next of a job whose calls are all the same.
func always(path string, args ...string) func() call {
	return func() call { return callOf(path, args...) }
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
	same := func(name, path string, args ...string) job {
		return job{name: name, input: humanize.Bytes(uint64(size)), next: always(path, args...)} //nolint:gosec // Positive.
	}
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

	must(project.Invoke(s.ctx, "provideCapability", map[string]any{"name": "gated" + tag, "capability": project.At("worker" + tag)}))
	callOf("gate", `{"name":"gated`+tag+`.echo","verdict":"deny","condition":"args[0].items[0].price >= 0","limit":{"max":1e9,"sum":"args[0].items[0].price","windowMs":1000}}`).on(s, project)

	return []job{
		same("append", "streams /append"+tag+" append", `{"type":"t","payload":`+data+`}`),
		same("read events", "streams /read"+tag+" getEvents", `{"limit":10000}`),
		same("live provider", "live"+tag, data),
		same("worker", "worker"+tag+" echo", data),
		same("worker, past a gate with a limit", "gated"+tag+" echo", data),
		same("stateful object", "object"+tag+" put", data),
		same("fetch with a secret", "worker"+tag+" post", asJSON(api), text),
		same("read a repo's file", "repos config readFile", `{"path":"`+tag+`"}`),
		same("write a workspace's file", "workspace writeFile", `"`+tag+`"`, text),
		same("start a run", "runs start", `{"code":"async () => vars.items.length","vars":`+data+`}`),
	}
}
