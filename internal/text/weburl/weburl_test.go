package weburl_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/errs"
)

func TestAURLHasOneSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"HTTPS://API.Example.COM.:443":          "https://api.example.com/",
		" http://example.com:0080/a/../b/./c\n": "http://example.com/b/c",
		"wss://example.com:8443/x#part":         "https://example.com:8443/x",
		"https://bücher.example/é?q=é \"":       "https://xn--bcher-kva.example/%C3%A9?q=%C3%A9%20%22",
		"https://ｅxample。com/":                  "https://example.com/",
		"https://example.com/a%2Fb/c d":         "https://example.com/a%2Fb/c%20d",
		"https://example.com/a%2Fb[0]/.x":       "https://example.com/a%2Fb[0]/.x",
		"https://example.com/100%/x?a=5%":       "https://example.com/100%25/x?a=5%",
		"http://[::FFFF:192.0.2.1]/":            "http://192.0.2.1/",
		"http://[2001:DB8:0::1]:80/":            "http://[2001:db8::1]/",
		"http://my_service:8080/?":              "http://my_service:8080/?",
	} {
		u, err := weburl.Parse(text)
		if assert.NoError(t, err, text) {
			assert.Equal(t, want, u.String())
		}
	}
}

func TestAURLThatCouldBeReadTwoWaysIsRefused(t *testing.T) {
	for _, text := range []string{
		"", "example.com/x", "//example.com", "file:///etc/hosts", "ftp://example.com", "http://", "http://a..b/", "http://example.com:0", "http://example.com:65536",
		"http://good.example@other.example/", `http://good.example\@other.example/`, "http://3221225985/", "http://0xc0.0.2.1/", "http://0300.0.2.1/", "http://192.1/",
		"http://[fe80::1%25eth0]/", "http://exa mple.com/",
	} {
		_, err := weburl.Parse(text)
		assert.True(t, errs.Is(err, errs.BadRequest), "%q: %v", text, err)
	}
}
