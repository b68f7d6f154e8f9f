package naming_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/internal/names/naming"
)

func TestASuggestionThatWouldCostTooMuchIsSkipped(t *testing.T) {
	long := strings.Repeat("a", 95)
	names := []string{"refund"}
	for i := range 5000 {
		names = append(names, fmt.Sprintf("%s%05d", long, i))
	}
	assert.Equal(t, long+"00001", naming.Nearest(names[:100], long+"x0001", "refnd"))
	assert.Equal(t, "refund", naming.Nearest(names, long+"x0001", "refnd"))
}
