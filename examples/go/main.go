// Command go shows the Go SDK: it provides a struct, calls it from Go and from a script, and reads what it appends.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"

	"github.com/itx/itx/client"
)

// An Order is what the shop sells.
type Order struct {
	Item  string `json:"item"`
	Cents int    `json:"cents"`
}

// A Shop is a capability. Its exported methods are its members.
type Shop struct{ orders *client.Stream }

// Buy records an order.
func (s Shop) Buy(ctx context.Context, item string) (Order, error) {
	if item != "tea" {
		return Order{}, client.NotFound.Errorf("the shop has no %s", item)
	}
	order := Order{Item: item, Cents: 300}
	_, err := s.orders.Append(ctx, client.EventInput{Type: "order-placed", Payload: order})
	return order, err
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	c, err := client.Connect(ctx, cmp.Or(os.Getenv("ITX_URL"), "127.0.0.1:7411"), os.Getenv("ITX_TOKEN"))
	if err != nil {
		return err
	}
	defer c.Close() //nolint:errcheck // The program is ending.
	itx := c.Context(cmp.Or(os.Getenv("ITX_CONTEXT"), "self"))
	orders := itx.Stream("/orders")

	shop, err := itx.Provide(ctx, "shop", Shop{orders}, client.WithInstructions("buy(item) places an order."))
	if err != nil {
		return err
	}
	order, err := client.Call[Order](ctx, itx.At("shop", "buy"), "tea")
	if err != nil {
		return err
	}
	fmt.Println("bought", order.Item, "for", order.Cents)

	refusal, err := client.Eval[string](ctx, itx, `async (itx) => itx.shop.buy("gold").catch((e) => e.code)`, nil)
	if err != nil {
		return err
	}
	fmt.Println("a script got", refusal)

	for event, err := range orders.Events(ctx, client.Selector{}) {
		if err != nil {
			return err
		}
		fmt.Println(event.Offset, event.Type, event.Payload)
	}
	return shop.Revoke(ctx)
}
