package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/testing/topology"
)

const (
	manyTurns, manyAgents, manyEntries = 1000, 10_000, 20_000
	// samples is how many turns or updates each median is of.
	samples = 101
)

// instantModel answers at once, so that nothing need be taken off a turn's time. The model "scripting" runs a
// script before each answer. The model "typed" answers true. lastPrompt gets the size of each request.
func instantModel(lastPrompt *atomic.Int64) http.HandlerFunc {
	reply := func(delta, finish string) string {
		return `data: {"choices":[{"index":0,"delta":` + delta + `,"finish_reason":"` + finish + `"}],"usage":{"prompt_tokens":%d,"completion_tokens":1}}` + "\n\ndata: [DONE]\n\n"
	}
	answer, typed := reply(`{"content":"ok"}`, "stop"), reply(`{"content":"true"}`, "stop")
	script := reply(`{"tool_calls":[{"index":0,"id":"call","function":{"name":"exec_typescript","arguments":"{\"code\":\"async (itx) => itx.stream.headOffset()\"}"}}]}`, "tool_calls")
	return func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/chat/completions") { // Such as a request for a local server's window.
			http.NotFound(w, r)
			return
		}
		var body bytes.Buffer
		body.Grow(int(r.ContentLength) + bytes.MinRead)
		lastPrompt.Store(must(io.Copy(&body, r.Body)))
		w.Header().Set("Content-Type", "text/event-stream")
		last := body.Bytes()[bytes.LastIndex(body.Bytes(), []byte(`{"role":`)):]
		events := answer
		if bytes.HasPrefix(last, []byte(`{"role":"user"`)) && bytes.Contains(last, []byte(`"model":"scripting"`)) {
			events = script
		} else if bytes.Contains(last, []byte(`"model":"typed"`)) {
			events = typed
		}
		must(fmt.Fprintf(w, events, min(body.Len()/4, 50_000)))
	}
}

// inTurn returns the median milliseconds of each operation. They take turns, so that a busy spell slows all alike.
func inTurn(times int, operations ...func(n int)) (medians []float64) {
	figures := make([][]float64, len(operations))
	for n := range times {
		for i, do := range operations {
			began := time.Now()
			do(n)
			figures[i] = append(figures[i], time.Since(began).Seconds()*1000)
		}
	}
	for _, of := range figures {
		medians = append(medians, median(of))
	}
	return medians
}

// newAgent makes an agent with no debounce, whose budget does not run out.
func (s *stage) newAgent(in client.Handle, name, model string) client.Capability {
	agent := in.At("agents", "/agents/"+name)
	must(agent.At("create").Call(s.ctx, map[string]any{"debounceMs": 0, "model": model, "tokenBudget": 1 << 50}))
	return agent
}

// ask has an agent of instantModel's take a turn.
func (s *stage) ask(agent client.Capability, text string) {
	var answer string
	check(must(agent.At("ask").Call(s.ctx, text)).Decode(&answer))
	expect(answer, "ok")
}

// reportAgents measures whole calls from the Go SDK, with no debounce and a model that takes no time.
func reportAgents(s *stage) {
	var prompt atomic.Int64
	model := httptest.NewServer(instantModel(&prompt))
	defer model.Close()
	start := func() client.Handle {
		return s.itx(topology.Single, "--ai-base-url", model.URL, "--ai-model", "instant").connect()
	}
	project, lonely := start(), start()
	ask := func(agent client.Capability) (promptKB int64) {
		s.ask(agent, "hello")
		return prompt.Load() / 1000
	}
	summarize := func(agent client.Capability) func(int) {
		return func(n int) {
			update := map[string]any{"type": "events.iterate.com/agent/summary-updated", "payload": map[string]any{"activity": fmt.Sprint(n)}}
			must(agent.At("append").Call(s.ctx, update))
		}
	}

	old := s.newAgent(project, "old", "instant")
	for range manyTurns - samples/2 {
		ask(old)
	}
	var fresh, scripting []client.Capability
	for n := range samples {
		fresh = append(fresh, s.newAgent(project, fmt.Sprint("fresh", n), "instant"))
		scripting = append(scripting, s.newAgent(project, fmt.Sprint("scripting", n), "scripting"))
	}
	var firstKB, lateKB int64
	turns := inTurn(samples, func(n int) { firstKB = ask(fresh[n]) }, func(int) { lateKB = ask(old) })
	scripted := inTurn(samples, func(n int) { ask(scripting[n]) })
	each(manyAgents, func(n int) { s.newAgent(project, fmt.Sprint("idle", n), "instant") })
	time.Sleep(3 * time.Second) // Their streams come to rest.
	updates := inTurn(10*samples, summarize(s.newAgent(lonely, "only", "instant")), summarize(s.newAgent(project, "last", "instant")))
	among := func(entries int) func(int) {
		in := start()
		each(entries, func(n int) {
			must(in.Provide(s.ctx, fmt.Sprint("tool", n), func() int { return n }))
		})
		agent := s.newAgent(in, "equipped", "instant")
		return func(int) { ask(agent) }
	}
	equipped := inTurn(samples, among(10), among(manyEntries))

	fmt.Println("| work | median | against the first |\n|---|---|---|")
	fmt.Printf("| An agent's first turn, with a prompt of %d KB | %.2f ms | |\n", firstKB, turns[0])
	fmt.Printf("| Its 1,000th, with a prompt of %d KB | %.2f ms | %.2fx |\n", lateKB, turns[1], turns[1]/turns[0])
	fmt.Printf("| A first turn with a script, and so two model requests | %.2f ms | |\n", scripted[0])
	fmt.Printf("| A turn among 10 entries | %.2f ms | |\n", equipped[0])
	fmt.Printf("| The same among 20,000 | %.2f ms | %.2fx |\n", equipped[1], equipped[1]/equipped[0])
	fmt.Printf("| A summary update of the only agent, until the catalog has it | %.2f ms | |\n", updates[0])
	fmt.Printf("| The same among 10,000 agents | %.2f ms | %.2fx |\n", updates[1], updates[1]/updates[0])
}
