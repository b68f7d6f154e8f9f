package main

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

// The bodies of the scripts, which both engines get.
const (
	callBack = `await itx.shop.echo(0); return vars;`
	compute  = `const sieve = new Uint8Array(1e6); for (let i = 2; i < 1e6; i++) if (!sieve[i]) for (let j = 2 * i; j < 1e6; j += i) sieve[j] = 1; return vars;`
	fanOut   = `await Promise.all(Array.from({ length: 200 }, (_, i) => itx.shop.echo(i))); return vars;`
	csv      = `const text = Array.from({ length: 20000 }, (_, i) => [i, "item " + i, i % 97].join(",")).join("\n");
		if (text.split("\n").reduce((sum, line) => sum + Number(line.split(",")[2]), 0) === 959289) return vars;`
	orders = `const totals = new Map();
		for (const order of (await itx.shop.orders()).filter((order) => order.status === "paid"))
			totals.set(order.customer.name, (totals.get(order.customer.name) ?? 0) + order.total);
		if ([...totals].sort((a, b) => b[1] - a[1]).length === 100) return vars;`
)

// runHTTP runs scripts of which no two have the same source.
func (s *stage) runHTTP(base, ref, token string, callers int, body string) func() float64 {
	transport := newTransport()
	return s.rate(callers, func(caller, n int) {
		code, vars := fmt.Sprintf("async (itx) => { const id = [%d, %d]; %s }", caller, n, body), payload(caller, n)
		reply := s.exchange(transport, http.MethodPost, base+"/v1/contexts/"+ref+":run", "Bearer "+token, `{"code":`+strconv.Quote(code)+`,"vars":`+vars+`}`)
		expect(strings.Contains(reply, vars), true)
	})
}

// scriptREST runs scripts as a model's are run: confined, and so traced and durable.
func scriptREST(callers int, body string) side {
	return func(s *stage) func() float64 {
		itx := confinedShop(s)
		return s.runHTTP(itx.Gateway(0).URL(), "self", itx.token, callers, body)
	}
}

func scriptWorkerd(callers int, body string) side {
	return fasterMode(func(s *stage) func() float64 { return s.runHTTP(s.workerd(), "default", "none", callers, body) })
}
