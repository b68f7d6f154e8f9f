package window

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEachKindOfServerSaysItsWindow(t *testing.T) {
	for want, pages := range map[int64]map[string]string{
		8192: {"/props": `{"default_generation_settings":{"n_ctx":8192}}`},
		2048: {"/api/ps": `{"models":[]}`, "/api/generate": `{"models":[{"name":"other","context_length":9},{"name":"m:latest","context_length":2048}]}`},
		4096: {"/api/ps": `{"models":[]}`},
		9000: {"/v1/models": `{"data":[{"id":"other","max_model_len":9},{"id":"m","max_model_len":9000}]}`},
		0:    {},
	} {
		var requests atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			switch page := pages[r.URL.Path]; {
			case page == "":
				http.NotFound(w, r)
			case r.Method == http.MethodPost: // It loads the model.
				pages["/api/ps"] = page
			default:
				_, _ = io.WriteString(w, page)
			}
		}))
		finder := NewFinder(server.URL+"/v1/", "")
		assert.Equal(t, want, finder.Find(t.Context(), "m"))
		asked := requests.Load()
		assert.Equal(t, want, finder.Find(t.Context(), "m"))
		assert.Equal(t, asked, requests.Load(), "the answer is kept")
		server.Close()
	}
}

func TestOnlyALocalServerIsAsked(t *testing.T) {
	for url, want := range map[string]bool{"": false, "https://api.example.com/v1": false, "http://ollama/v1": true, "https://gpu.example.com:8443": true} {
		assert.Equal(t, want, IsLocal(url), url)
	}
}
