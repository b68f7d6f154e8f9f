package apphost_test

import (
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/names/apphost"
	"github.com/itx/itx/internal/names/ident"
)

const key = "abcdefgh23456722"

func FuzzAnOriginIsAHostThatNamesItsApp(f *testing.F) {
	for _, pattern := range []string{"https://*.apps.example.com", "HTTP://*.localhost:7410/", "https://*.", "https://*.a/b", "https://*.*.a", "https://*..a", "https://*.a:", "https://*.a:99999"} {
		f.Add(pattern, "shop.Checkout Page")
		f.Add(pattern, "日本語")
	}
	hostName := regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,61}[a-z0-9](\.[a-z0-9_-]+)+$`)
	f.Fuzz(func(t *testing.T, text, name string) {
		pattern, err := apphost.Parse(text)
		if err != nil {
			return
		}
		app := apphost.App(strings.Split(name, "."))
		for _, context := range []string{ident.Global, "prj_" + key, "ctx_" + key + key} {
			origin, err := url.Parse(pattern.Origin(context, app))
			require.NoError(t, err)
			require.Regexp(t, hostName, origin.Hostname())
			gotContext, gotApp, ok := pattern.Match(origin.Host)
			require.Equal(t, []any{context, app, true}, []any{gotContext, gotApp, ok})
		}
	})
}

func FuzzOnlyAnAppsOwnHostMatches(f *testing.F) {
	for _, host := range []string{"a-" + key + ".apps.test:443", "A-" + key + key + ".APPS.test", "x.a-" + key + ".apps.test", "a-" + key + ".apps.test.other.test", "apps.test", "[::1]:80"} {
		f.Add(host)
	}
	pattern, err := apphost.Parse("https://*.apps.test")
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, host string) {
		if context, app, ok := pattern.Match(host); ok {
			name, _, _ := strings.Cut(strings.ToLower(host), ":")
			require.Equal(t, "https://"+name, pattern.Origin(context, app))
			require.NotContains(t, app, ".")
		}
	})
}
