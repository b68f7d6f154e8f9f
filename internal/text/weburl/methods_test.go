package weburl

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMethodsHasEachThatAServerMayRead(t *testing.T) {
	const form = "application/x-www-form-urlencoded"
	for _, c := range []struct {
		method, url, header, text, body string
		want                            []string
	}{
		{url: "http://a.test/?method=DELETE", want: []string{"GET"}},
		{method: "get", header: "X-HTTP-Method-Override", text: "delete", want: []string{"GET", "DELETE"}},
		{method: "GET", header: "x_http_method", text: "GET, put", want: []string{"GET", "PUT"}},
		{method: "GET", header: "Upgrade", text: "WebSocket", want: []string{"GET", "POST"}},
		{method: "GET", url: "http://a.test/?a=1&%5Fmethod=%44ELETE#_method=PUT", want: []string{"GET", "DELETE"}},
		{method: "POST", header: "content-type", text: form, body: "a=1&_method=patch", want: []string{"POST", "PATCH"}},
		{method: "POST", header: "content-type", text: "text/plain", body: "_method=patch", want: []string{"POST"}},
	} {
		got := Methods(c.method, c.url, [][2]string{{c.header, c.text}}, []byte(c.body))
		assert.Equal(t, c.want, got)
		assert.Equal(t, len(got) == 1 && got[0] == "GET", ReadOnly(got))
	}
	assert.Contains(t, Methods("GET", "", [][2]string{{"x-http-method", "a,b,c,d,e,f,g,h,DELETE"}}, nil), "DELETE")
}
