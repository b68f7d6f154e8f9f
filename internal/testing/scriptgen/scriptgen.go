// Package scriptgen makes random scripts that are hard to resume, serves their requests, and checks what they did.
package scriptgen

import (
	_ "embed"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
)

//go:embed steps.js
var steps string

// Rules are the egress rules that the scripts need, as the arguments of egress.setRules.
const Rules = `[{"key":"held","match":{"pathPrefix":"/held"},"verdict":"hold"},{"key":"rest","match":{"hosts":["127.0.0.1"]},"verdict":"allow"}]`

var kinds = []string{"post", "held", "get", "stream", "append", "gated", "edit", "timer", "sleep", "caught"}

// stepCount is how many steps a script has: one of each kind, and a second of the first three.
var stepCount = len(kinds) + 3

// Script returns the script of a seed, which has a step of every kind. Its vars are `url`, that of a [Server]; `name`,
// which no other run has; and `sleepMs`. It appends to "effects/NAME" and to "gated/NAME", which a gate may hold.
func Script(seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 17)) //nolint:gosec // It must be repeatable.
	var parts []string
	for i, kind := range random.Perm(stepCount) {
		parts = append(parts, fmt.Sprintf("step(%q, %q)", kinds[kind%len(kinds)], string(rune('a'+i))))
	}
	for len(parts) > 1 {
		n := min(2+random.IntN(2), len(parts))
		at := random.IntN(len(parts) - n + 1)
		group := parts[at : at+n]
		joined := "(async () => { await " + strings.Join(group, "; await ") + " })()"
		if combinator := []string{"", "", "all", "race"}[random.IntN(4)]; combinator != "" {
			joined = "Promise." + combinator + "([" + strings.Join(group, ", ") + "])"
		}
		parts = slices.Replace(parts, at, at+n, joined)
	}
	// The losers of a race may start more steps, so the script ends only when all of its steps have started.
	return fmt.Sprintf("async (itx) => {\n%s\nawait %s;\nwhile ((await end()).length < %d) await new Promise((r) => setTimeout(r, 1));\nreturn end();\n}",
		steps, parts[0], stepCount)
}

// A Server answers the scripts' requests, and keeps what they sent. The zero value is ready.
type Server struct {
	// Delay is how long each response, and each part of a streamed one, takes.
	Delay time.Duration

	mu    sync.Mutex
	posts map[[2]string][]string // the ids, by run and label
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain")
	id := r.Header.Get("X-Id")
	if r.Method == http.MethodPost {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		id = string(body)
		s.mu.Lock()
		if s.posts == nil {
			s.posts = map[[2]string][]string{}
		}
		key := [2]string{r.FormValue("run"), r.FormValue("label")}
		s.posts[key] = append(s.posts[key], id)
		s.mu.Unlock()
	}
	time.Sleep(s.Delay)
	if r.URL.Path == "/stream" {
		_, _ = io.WriteString(w, id[:8]) //nolint:gosec // It is plain text, for a test.
		_ = http.NewResponseController(w).Flush()
		time.Sleep(s.Delay + 30*time.Millisecond)
		id = id[8:]
	}
	_, _ = io.WriteString(w, id) //nolint:gosec // Likewise.
}

// Check returns the faults of a run, given its name, its result, and the JSON of all the events that it appended.
// cut reports whether a step may have lost its outcome, because a crash cut its call short.
func (s *Server) Check(name, result, events string, cut func(kind, label string) bool) (faults []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := gjson.Parse(result).Array()
	if len(seen) != stepCount {
		return []string{"the run did not end with all of its steps: " + result}
	}
	for _, step := range seen {
		kind, label, id := step.Get("kind").Str, step.Get("label").Str, step.Get("id").Str
		fault := func(format string, args ...any) {
			faults = append(faults, fmt.Sprintf("%s: step %s (%s) ", name, label, kind)+fmt.Sprintf(format, args...))
		}
		effects := slices.Clone(s.posts[[2]string{name, label}])
		for _, event := range gjson.Parse(events).Array() {
			if event.Get("type").Str == label {
				effects = append(effects, event.Get("payload").Str)
			}
		}
		writes, failed := slices.Contains([]string{"post", "held", "append", "gated"}, kind), step.Get("error").Exists()
		switch {
		case len(effects) > 1:
			fault("took effect %d times", len(effects))
		case len(effects) == 1 && effects[0] != id:
			fault("sent %s, and ended believing that it had sent %s", effects[0], id)
		case failed && (!slices.Contains([]string{"post", "held", "gated", "stream", "caught"}, kind) || !cut(kind, label)):
			fault("failed with %s", step.Get("error").Str)
		case !failed && (step.Get("got").Str != id || writes && len(effects) == 0):
			fault("got %s after %d effects, and expected %s", step.Get("got").Raw, len(effects), id)
		}
	}
	return faults
}
