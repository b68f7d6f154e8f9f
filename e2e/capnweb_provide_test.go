package e2e

import (
	"testing"

	"github.com/itx/itx/internal/wire/value"
)

func TestCapnwebStockClientProvidesThroughAMount(t *testing.T) {
	eachPair(t, singleShape, func(t *testing.T, near, far *Project, server func(*Project) Object) {
		nodeTests(t, near, "e2e/capnweb/provide.test.js", "ITX_MOUNT="+string(value.Of(server(far))))
	})
}
