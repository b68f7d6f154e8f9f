package e2e

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

func TestPeopleSignInThroughTheirProvider(t *testing.T) {
	t.Parallel()
	repoPath(t, "e2e/console/node_modules")
	issuer := nodeServer(t, "e2e/tools/signin-provider.js")
	binary, err := builtBinary()
	require.NoError(t, err)
	d := deploy(t, topology.Config{
		Shape: topology.Single, Args: []string{"--oidc-issuer", issuer, "--oidc-client-id", "itx"}, Env: []string{"ITX_OIDC_CLIENT_SECRET=the-client-secret"},
	})
	nodeTests(t, d.NewProject(t), "e2e/console/people.test.js", "ITX_ADMIN_TOKEN="+d.AdminToken, "ITX_TEST_ISSUER="+issuer, "ITX_BINARY="+binary,
		"ITX_TEST_BROWSER="+os.Getenv("ITX_TEST_BROWSER"))
}

func TestATokenForAPersonStandsForThem(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		p.CLI(t, "tokens", "create", "--person", "ada@example.com").Fails(t, "NOT_FOUND", "people.add")
		p.CLI(t, "people", "add", "Ada@example.com", "--role", "member", "--slack-id", "U1").OK(t)
		assert.Regexp(t, `ada@example.com .* member .* U1`, p.CLI(t, "people", "list").OK(t))
		ada := p.As(strings.TrimSpace(p.CLI(t, "tokens", "create", "--person", "ada@example.com").OK(t)))
		ada.expect(t, `return (await itx.streams.get("/notes").append({ type: "x" }))[0].source.person`, `"ada@example.com"`)
		browser, _ := tabAt(p.Via(1)).signIn(t, ada.newSignIn(t))
		assert.Equal(t, "ada@example.com", browser.send(t, http.MethodGet, "/v1/caller", "").OK(t).Get("person").String())
		p.confinedChild(t, "tenant").Invoke(t, []string{"people", "list"}).Fails(t, errs.Forbidden)

		home := []string{"HOME=" + t.TempDir(), "XDG_CONFIG_HOME=", "ITX_URL=" + p.Gateway.URL()}
		outputOf(t, command(t, home, "login", "--with-token"), "wrong\n").Fails(t, "UNAUTHENTICATED")
		assert.Contains(t, outputOf(t, command(t, home, "login", "--with-token"), ada.Token+"\r\n").OK(t), "as ada@example.com")
		outputOf(t, command(t, home, "people", "list"), "").OK(t)

		p.CLI(t, "people", "remove", "ada@example.com").OK(t)
		browser.awaitSignedOut(t)
		eventually(t, func(c *assert.CollectT) { assert.Equal(c, http.StatusUnauthorized, ada.Get(t, "/v1/caller").Status) })
	})
}
