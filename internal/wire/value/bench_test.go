package value_test

import (
	"strings"
	"testing"

	"github.com/itx/itx/internal/wire/value"
)

func BenchmarkScan(b *testing.B) {
	const handle = `{"$itx":"handle","context":"global","path":["streams","/orders"]}`
	orders := value.Value("[" + strings.Repeat(`{"id":12345,"customer":"Ada Lovelace","items":[{"sku":"a-1","price":9.5}]},`, 1000) + handle + "]")
	for name, scan := range map[string]func(){
		"kind":       func() { value.Value(handle).Kind() },
		"tags-small": func() { _, _ = value.Value(handle).TagOffsets() },
		"tags-large": func() { _, _ = orders.TagOffsets() },
		"depth":      func() { _ = orders.CheckDepth(500) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				scan()
			}
		})
	}
}
