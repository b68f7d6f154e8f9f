package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/itx/itx/internal/topology"
)

const (
	manyTurns, manyAgents = 1000, 10_000
	// samples is how many turns or updates each median is of.
	samples = 41
)

// instantModel answers at once, so that nothing need be taken off a turn's time. The model "scripting" runs a
// script before each answer. lastPrompt gets the size of each request.
func instantModel(lastPrompt *atomic.Int64) http.HandlerFunc {
	reply := func(delta, finish string) []byte {
		return []byte(`data: {"choices":[{"index":0,"delta":` + delta + `,"finish_reason":"` + finish + `"}],"usage":{"prompt_tokens":1,"completion_tokens":1}}` + "\n\ndata: [DONE]\n\n")
	}
	answer := reply(`{"content":"ok"}`, "stop")
	script := reply(`{"tool_calls":[{"index":0,"id":"call","function":{"name":"exec_typescript","arguments":"{\"code\":\"async (itx) => itx.stream.headOffset()\"}"}}]}`, "tool_calls")
	return func(w http.ResponseWriter, r *http.Request) {
		var body bytes.Buffer
		body.Grow(int(r.ContentLength) + bytes.MinRead)
		lastPrompt.Store(must(io.Copy(&body, r.Body)))
		w.Header().Set("Content-Type", "text/event-stream")
		last := body.Bytes()[bytes.LastIndex(body.Bytes(), []byte(`{"role":`)):]
		if bytes.HasPrefix(last, []byte(`{"role":"user"`)) && bytes.Contains(last, []byte(`"model":"scripting"`)) {
			must(w.Write(script))
		} else {
			must(w.Write(answer))
		}
	}
}

// medianMs returns the median milliseconds of an operation, done so many times.
func medianMs(times int, do func(n int)) float64 {
	figures := make([]float64, times)
	for n := range figures {
		began := time.Now()
		do(n)
		figures[n] = time.Since(began).Seconds() * 1000
	}
	return median(figures)
}

// reportAgents measures whole calls from the Go SDK, with no debounce and a model that takes no time.
func reportAgents(s *stage) {
	var prompt atomic.Int64
	model := httptest.NewServer(instantModel(&prompt))
	defer model.Close()
	project := s.itx(topology.Single, "--ai-base-url", model.URL, "--ai-model", "instant").connect()
	create := func(name, model string) string {
		must(project.At("agents", "/agents/"+name, "create").Call(s.ctx, map[string]any{"debounceMs": 0, "model": model}))
		return "/agents/" + name
	}
	ask := func(path string) {
		var answer string
		check(must(project.At("agents", path, "ask").Call(s.ctx, "hello")).Decode(&answer))
		expect(answer, "ok")
	}
	// firstTurns takes the first turn of each of some new agents.
	firstTurns := func(name, model string) float64 {
		var paths []string
		for n := range samples {
			paths = append(paths, create(fmt.Sprint(name, n), model))
		}
		return medianMs(samples, func(n int) { ask(paths[n]) })
	}
	summarize := func(path string) float64 {
		return medianMs(10*samples, func(n int) {
			must(project.At("agents", path, "append").Call(s.ctx, map[string]any{"type": "events.iterate.com/agent/summary-updated", "payload": map[string]any{"activity": fmt.Sprint(n)}}))
		})
	}

	old := create("old", "instant")
	summarize(old) // It warms up.
	alone := summarize(old)
	firstTurns("warm", "scripting")
	first := firstTurns("first", "instant")
	firstBytes := prompt.Load()
	scripted := firstTurns("script", "scripting")
	for range manyTurns - samples/2 {
		ask(old)
	}
	late := medianMs(samples, func(int) { ask(old) })
	each(manyAgents, func(n int) { create(fmt.Sprint("idle", n), "instant") })
	time.Sleep(3 * time.Second) // Their streams come to rest.
	among := summarize(old)

	fmt.Println("| work | median | against the first |\n|---|---|---|")
	fmt.Printf("| An agent's first turn, with a prompt of %d KB | %.2f ms | |\n", firstBytes/1000, first)
	fmt.Printf("| Its 1,000th, with a prompt of %d KB | %.2f ms | %.2fx |\n", prompt.Load()/1000, late, late/first)
	fmt.Printf("| A first turn with a script, and so two model requests | %.2f ms | |\n", scripted)
	fmt.Printf("| A summary update of the only agent, until the catalog has it | %.2f ms | |\n", alone)
	fmt.Printf("| The same among 10,000 agents | %.2f ms | %.2fx |\n", among, among/alone)
}
