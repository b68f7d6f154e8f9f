package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/fakemodel"
	"github.com/itx/itx/internal/testing/manual"
)

// The guide applies the example to an empty server, and runs its tests. A browser then uses what is left running.
func TestTheSupportDesk(t *testing.T) {
	t.Parallel()
	const page = "docs/guides/support-desk.md"
	repoPath(t, "examples/support-desk/node_modules")
	for _, block := range manual.Read(t, repoPath(t, "."), page).Blocks {
		if block.Language == "yaml" {
			assert.Contains(t, repoFile(t, "examples/support-desk/itx.yaml"), block.Code)
		}
	}

	// The scripted model answers at once, so a second one is there to be interrupted.
	proceed, mux := make(chan struct{}, 1), http.NewServeMux()
	mux.Handle("/v1/", fakemodel.Handler(halting(proceed)))
	mux.HandleFunc("/proceed", func(http.ResponseWriter, *http.Request) { proceed <- struct{}{} })
	slow := httptest.NewServer(mux)
	t.Cleanup(slow.Close)

	g := followGuide(t, page, "ITX_AI_BINDING=slow=openai:fake@"+slow.URL+"/v1")
	g.sh("itx agents create user-slow -c globex --template support --binding slow")
	browser := nodeCommand(t, "--test-reporter=spec", "e2e/support-desk/chat.test.mjs")
	browser.Env = append(browser.Env, strings.Fields(g.onFreePorts("DESK_URL=http://127.0.0.1:7420 BILLING_URL=http://127.0.0.1:7421"))...)
	browser.Env = append(browser.Env, "ITX_URL="+g.url, "ITX_TOKEN="+captures(`(?m)^(itx_\S+)`, g.sh("itx tokens create"))[0], "ITX_CONTEXT=default", "MODEL_URL="+slow.URL)
	browser.Env = append(browser.Env, "ITX_TEST_BROWSER="+os.Getenv("ITX_TEST_BROWSER"), "ITX_TEST_SCREENSHOTS="+os.Getenv("ITX_TEST_SCREENSHOTS"))
	require.Regexp(t, `pass [1-9]`, outputOf(t, browser, "").OK(t))
}
