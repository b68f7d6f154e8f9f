package main

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/itx/itx/client"
)

// An upkeep prepares the jobs of running a project that has n of each thing.
type upkeep struct {
	*stage
	project client.Handle
	n       int
	// made counts the names that have been given out.
	made int
}

func upkeepOf(s *stage, project client.Handle, n int) []job {
	u := &upkeep{stage: s, project: project, n: n}
	return append(append(u.runs(), u.agents()...), u.access()...)
}

func (u *upkeep) do(path string, args ...string) client.Value {
	return callOf(path, args...).on(u.stage, u.project)
}

// fresh fills in each %[1]d of some text with a number that has not been used.
func (u *upkeep) fresh(text string) string {
	u.made++
	return fmt.Sprintf(text, u.made)
}

func (u *upkeep) job(name, things string, next func() call) job {
	return job{name: name, input: fmt.Sprint(u.n, " ", things), next: next}
}

func (u *upkeep) owners(name, things string, next func() call) job {
	j := u.job(name, things, next)
	j.forOwners = true
	return j
}

// adding makes n things, and returns the job of making one more.
func (u *upkeep) adding(name, things, path, first string, rest ...string) job {
	next := func() call { return callOf(path, append([]string{u.fresh(first)}, rest...)...) }
	for range u.n {
		next().on(u.stage, u.project)
	}
	return u.owners(name, things, next)
}

func (u *upkeep) runs() []job {
	runs := u.project.Runs()
	long := must(runs.Start(u.ctx, client.Script{Code: fmt.Sprintf(`async (itx) => { for (let i = 0; i < %d; i++) await itx.streams.get("/traced").headOffset(); }`, u.n)}))
	must(runs.Wait(u.ctx, long))

	must(u.project.Invoke(u.ctx, "provideCapability", map[string]any{"name": "held", "capability": u.project.At("streams", "/held")}))
	u.do("gate", `{"name":"held.append","verdict":"hold"}`)
	hold := func() (approval string) {
		id := must(runs.Start(u.ctx, client.Script{Code: `(itx) => itx.held.append({ type: "t" })`}))
		for {
			var run struct {
				WaitingFor struct {
					ApprovalIDs []string `json:"approvalIds"`
				} `json:"waitingFor"`
			}
			check(u.do("runs get", asJSON(id)).Decode(&run))
			if len(run.WaitingFor.ApprovalIDs) > 0 {
				return run.WaitingFor.ApprovalIDs[0]
			}
			time.Sleep(time.Millisecond)
		}
	}
	for range u.n {
		hold()
	}
	events := make([]client.EventInput, 10*u.n)
	for i := range events {
		events[i] = eventOf(0, i)
	}
	trim := u.owners("trim a stream", "", func() call {
		stream := u.fresh("/trimmed%d")
		must(u.project.Stream(stream).Append(u.ctx, events...))
		return callOf("streams "+stream+" trim", fmt.Sprintf(`{"beforeOffset":%d}`, len(events)))
	})
	trim.input = fmt.Sprint(len(events), " events")
	trace := u.job("read a run's trace", "", always("runs trace", asJSON(long)))
	trace.input = fmt.Sprint(2*u.n, " calls") // One for the stream's handle, and one for its offset.
	page := fmt.Sprintf(`"limit":%d}`, u.n)
	return []job{
		trace,
		u.job("list waiting runs", "runs", always("runs list", `{"state":"waiting",`+page)),
		u.job("list approvals", "pending", always("approvals list", `{"state":"pending",`+page)),
		u.owners("approve a call", "pending", func() call { return callOf("approvals decide", `{"id":"`+hold()+`","verdict":"approve"}`) }),
		trim,
	}
}

func (u *upkeep) agents() []job {
	old := u.newAgent(u.project, "old", "instant")
	for range u.n {
		u.ask(old, "hello")
	}
	template := func() call { return callOf("agents setTemplate", `"desk"`, u.fresh(`{"instructions":"Say %d."}`)) }
	template().on(u.stage, u.project)
	for range u.n {
		u.do(u.fresh("agents /agents/desk%d create"), `{"template":"desk"}`)
	}
	image := make([]byte, u.n*1400)
	must(rand.NewChaCha8([32]byte{}).Read(image))
	copy(image, "\x89PNG\r\n\x1a\n")
	attached := `"attachments":[{"mediaType":"image/png","data":{"$itx":"bytes","base64":"` + base64.StdEncoding.EncodeToString(image) + `"}}]`
	withImage := func(name string, next func() call) job {
		return job{name: name, input: fmt.Sprintf("%.0f kB", float64(len(image))/1000), next: next}
	}
	return []job{
		withImage("ask an agent, with an image and a schema", func() call {
			name := u.fresh("new%d")
			u.newAgent(u.project, name, "typed")
			return callOf("agents /agents/"+name+" ask", `"Is it red?"`, `{"schema":{"type":"boolean"},`+attached+`}`)
		}),
		withImage("`ai.chat`, with the same", always("ai chat", `{"model":"typed","schema":{"type":"boolean"},"messages":[{"role":"user","content":"Is it red?",`+attached+`}]}`)),
		u.owners("fork an agent", "turns", func() call { return callOf("agents /agents/old fork", u.fresh(`{"path":"/agents/fork%d"}`)) }),
		u.owners("change a template", "agents", template),
	}
}

func (u *upkeep) access() []job {
	budget := func() call {
		name := u.fresh("customer%d")
		must(u.project.Extend(u.ctx, client.Child{Name: name}))
		return callOf("budgets set", `{"context":"`+name+`","tokens":1000,"windowMs":60000}`)
	}
	for range u.n {
		budget().on(u.stage, u.project)
	}
	return []job{
		u.owners("set a budget", "budgets", budget),
		u.adding("add a person", "people", "people add", `{"email":"p%d@example.com"}`, `{"role":"approver"}`),
		u.adding("make an approver's token", "tokens", "tokens create", `{"name":"t%d","role":"approver"}`),
		u.adding("make a hook", "hooks", "hooks create", `{"name":"h%d","stream":"/hooked","verify":{"scheme":"hmac","secret":"a-key-of-this-benchmark"}}`),
		u.adding("make a link that connects an account", "links", "secrets connect", `{"path":"/secrets/account%d","origins":["http://127.0.0.1:1"],`+
			`"oauth":{"authorizeUrl":"http://127.0.0.1:1/authorize","tokenUrl":"http://127.0.0.1:1/token","clientId":"bench"}}`),
		u.adding("add a gate", "gates", "gate", `{"name":"later%d","verdict":"hold","beforeProvided":true}`),
	}
}
