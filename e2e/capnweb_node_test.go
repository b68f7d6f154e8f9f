package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCapnwebStockClient(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) { nodeTests(t, p, "e2e/capnweb/stock.test.js") })
}

func TestTypeScriptSDKInNode(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) { nodeTests(t, p, "sdk/typescript/test/sdk.test.js") })
}

func TestTypeScriptSDKInChromium(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		nodeTests(t, p, "sdk/typescript/test/browser.test.js", "ITX_TEST_BROWSER="+os.Getenv("ITX_TEST_BROWSER"))
	})
}

func TestTypeScriptTypesAreTheRuntime(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		nodeTests(t, p, "sdk/typescript/test/types.test.js", "ITX_ADMIN_TOKEN="+p.Deployment.AdminToken)

		require.Equal(t, repoFile(t, "sdk/typescript/itx.d.ts"), p.CLI(t, "types").OK(t))
	})
}
