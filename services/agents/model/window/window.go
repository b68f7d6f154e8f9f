// Package window asks a local model server how many tokens a model really takes, which is often far fewer than
// the model could. It knows llama.cpp, Ollama, and servers that list a window with their models, such as vLLM.
package window

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/singleflight"

	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/model"
)

const (
	// keepFor is how long an answer is used. A server may be restarted with another window.
	keepFor = time.Minute
	// askTimeout bounds a question, and loadTimeout the loading of a model by Ollama.
	askTimeout, loadTimeout = 3 * time.Second, 2 * time.Minute
	// ollamaDefault is the smallest window that Ollama gives a model by default.
	ollamaDefault = 4096
	maxBodyBytes  = 4 << 20
	maxModels     = 64
)

// IsLocal reports whether a base URL is that of a server that an operator runs, and not of a hosted provider.
func IsLocal(baseURL string) bool {
	u, err := url.Parse(baseURL)
	if err != nil || u.Host == "" {
		return false
	}
	address, _ := netip.ParseAddr(u.Hostname()) // A name is neither loopback nor private.
	return u.Scheme == "http" || u.Port() != "" || address.IsLoopback() || address.IsPrivate()
}

// A Finder asks one server.
type Finder struct {
	root, key string
	client    *http.Client
	asking    singleflight.Group
	known     *lru.Cache[string, answer]
}

type answer struct {
	tokens int64
	at     time.Time
}

// NewFinder returns the finder for a base URL, which may end in "/v1". The key may be empty.
func NewFinder(baseURL, key string) *Finder {
	baseURL, _, _ = strings.Cut(baseURL, "?")
	known, _ := lru.New[string, answer](maxModels) // It fails only for a size below one.
	return &Finder{root: strings.TrimSuffix(strings.TrimSuffix(baseURL, "/"), "/v1"), key: key, known: known, client: model.NewClient()}
}

// Find returns a model's window, or zero if the server does not say or ctx ends first.
func (f *Finder) Find(ctx context.Context, name string) int64 {
	last, ok := f.known.Get(name)
	if ok && time.Since(last.at) < keepFor {
		return last.tokens
	}
	select {
	case found := <-f.asking.DoChan(name, func() (any, error) {
		tokens, err := f.ask(context.WithoutCancel(ctx), name)
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return last.tokens, nil // The server is down, so the next request asks again.
		}
		tokens = cmp.Or(tokens, last.tokens)
		f.known.Add(name, answer{tokens, time.Now()})
		return tokens, nil
	}):
		return found.Val.(int64)
	case <-ctx.Done():
		return last.tokens
	}
}

func (f *Finder) ask(ctx context.Context, name string) (int64, error) {
	props, err := f.call(ctx, "/props", "", askTimeout)
	if tokens := props.Get("default_generation_settings.n_ctx").Int(); tokens > 0 || err != nil {
		return tokens, err
	}
	if tokens, isOllama := f.loadedByOllama(ctx, name); tokens > 0 {
		return tokens, nil
	} else if isOllama {
		_, _ = f.call(ctx, "/api/generate", value.Of(map[string]any{"model": name, "stream": false}), loadTimeout) // With no prompt, this only loads it.
		tokens, _ = f.loadedByOllama(ctx, name)
		return cmp.Or(tokens, ollamaDefault), nil
	}
	listed, err := f.call(ctx, "/v1/models", "", askTimeout)
	for _, m := range listed.Get("data").Array() {
		if m.Get("id").Str == name {
			return cmp.Or(m.Get("max_model_len").Int(), m.Get("context_length").Int(), m.Get("meta.n_ctx").Int()), nil
		}
	}
	return 0, err
}

// loadedByOllama returns the window that Ollama has loaded a model with, or zero.
func (f *Finder) loadedByOllama(ctx context.Context, name string) (tokens int64, isOllama bool) {
	running, _ := f.call(ctx, "/api/ps", "", askTimeout) // A server that fails is asked one more question.
	for _, m := range running.Get("models").Array() {
		if listed := m.Get("name").Str; listed == name || listed == name+":latest" {
			return m.Get("context_length").Int(), true
		}
	}
	return 0, running.Get("models").IsArray()
}

// call gets a path, or posts a body to it. The result is empty unless the status is 200.
func (f *Finder) call(ctx context.Context, path string, body value.Value, timeout time.Duration) (none gjson.Result, _ error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, f.root+path, strings.NewReader(string(body)))
	if err != nil {
		return none, err
	}
	if f.key != "" {
		request.Header.Set("Authorization", "Bearer "+f.key)
	}
	response, err := f.client.Do(request)
	if err != nil {
		return none, err
	}
	defer response.Body.Close() //nolint:errcheck // It is only read.
	if response.StatusCode == http.StatusServiceUnavailable {
		return none, errors.New("the server is loading")
	}
	if response.StatusCode != http.StatusOK {
		return none, nil
	}
	text, err := io.ReadAll(io.LimitReader(response.Body, maxBodyBytes))
	return gjson.ParseBytes(text), err
}
