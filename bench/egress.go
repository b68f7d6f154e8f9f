package main

import (
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"time"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/testing/topology"
)

const material = "the-benchmarks-secret-material"

// serveHTTP is an API that wants the secret, or a proxy that adds it on the way to one.
func serveHTTP(addr, upstream string) error {
	var handler http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+material {
			w.WriteHeader(http.StatusUnauthorized)
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, payload(0, 0)) // The driver checks what arrives.
	})
	if upstream != "" {
		target := must(url.Parse(upstream))
		handler = &httputil.ReverseProxy{Transport: newTransport(), Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Set("Authorization", "Bearer "+material)
		}}
	}
	return (&http.Server{Addr: addr, Handler: handler, ReadHeaderTimeout: time.Minute}).ListenAndServe()
}

func (s *stage) httpServer(upstream string) string {
	return "http://" + s.program(must(os.Executable()), func(addr, _ string) []string { return []string{"-serve", addr, "-upstream", upstream} })
}

func (s *stage) post(via http.RoundTripper, url, authorization string) func() float64 {
	return s.rate(callers, func(caller, n int) {
		expect(len(s.exchange(via, http.MethodPost, url, authorization, payload(caller, n))), payloadBytes)
	})
}

func egressSDK(s *stage) func() float64 {
	api, project := s.httpServer(""), s.itx(topology.Single, "--egress-allow", "127.0.0.1/32").connect()
	must(project.Invoke(s.ctx, "secrets.set", map[string]any{"path": "/secrets/api", "material": material, "origins": []string{api}}))
	return s.post(project, api, "Bearer "+client.GetSecret("/secrets/api"))
}

func egressProxy(s *stage) func() float64 {
	return s.post(newTransport(), s.httpServer(s.httpServer("")), "none")
}
