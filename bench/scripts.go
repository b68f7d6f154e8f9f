package main

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/itx/itx/internal/testing/topology"
)

// The bodies of the scripts, which both engines get.
const (
	callBack = `await itx.admin.info(); return vars;`
	compute  = `const sieve = new Uint8Array(1e6); for (let i = 2; i < 1e6; i++) if (!sieve[i]) for (let j = 2 * i; j < 1e6; j += i) sieve[j] = 1; return vars;`
)

// runHTTP runs scripts of which no two have the same source.
func (s *stage) runHTTP(base, token string, callers int, body string) func() float64 {
	transport := newTransport()
	return s.rate(callers, func(caller, n int) {
		code, vars := fmt.Sprintf("async (itx) => { const id = [%d, %d]; %s }", caller, n, body), payload(caller, n)
		reply := s.exchange(transport, http.MethodPost, base+"/v1/contexts/default:run", "Bearer "+token, `{"code":`+strconv.Quote(code)+`,"vars":`+vars+`}`)
		expect(strings.Contains(reply, vars), true)
	})
}

func scriptREST(callers int, body string) side {
	return func(s *stage) func() float64 {
		itx := s.itx(topology.Single)
		return s.runHTTP(itx.Gateway(0).URL(), itx.token, callers, body)
	}
}

func scriptWorkerd(callers int, body string) side {
	return func(s *stage) func() float64 { return s.runHTTP(s.workerd(), "none", callers, body) }
}
