package client_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/itx/itx/client"
)

// What the examples take for granted.
var (
	ctx context.Context
	itx client.Handle
)

type Order struct {
	Item  string `json:"item"`
	Cents int    `json:"cents"`
}

type Shop struct{}

func (Shop) Buy(_ context.Context, item string) (Order, error) {
	if item != "tea" {
		return Order{}, client.NotFound.Errorf("the shop has no %s", item)
	}
	return Order{Item: item, Cents: 300}, nil
}

func ExampleConnect() {
	c, err := client.Connect(ctx, "127.0.0.1:7411", os.Getenv("ITX_TOKEN"))
	if err != nil {
		log.Fatal(err)
	}
	itx := c.Self() // or c.Context("shop"), by a project's slug or a context's id
	fmt.Println(itx.Describe(ctx))
}

func ExampleCall() {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	order, err := client.Call[Order](ctx, itx.At("shop", "buy"), "tea")
	if client.CodeOf(err) == client.NotFound {
		fmt.Println("sold out:", err)
	}
	fmt.Println(order.Cents)
}

func ExampleEval() {
	cents, err := client.Eval[int](ctx, itx, `async (itx) => (await itx.shop.buy(vars.item)).cents`, map[string]any{"item": "tea"})
	fmt.Println(cents, err)
}

func ExampleHandle_Provide() {
	shop, err := itx.Provide(ctx, "shop", Shop{}, client.WithInstructions("buy(item) places an order."))
	if err != nil {
		log.Fatal(err)
	}
	<-shop.Done() // until it is revoked or replaced
}

func ExampleCapability_Forward() {
	trial, err := itx.Extend(ctx, client.Child{Name: "trial"})
	if err != nil {
		log.Fatal(err)
	}
	_, err = trial.Provide(ctx, "shop", func(ctx context.Context, call client.Invocation) (any, error) {
		log.Println(call.Path, call.Args)
		return trial.Parent().At("shop").Forward(ctx, call)
	})
	fmt.Println(err)
}

func ExampleStream_Tail() {
	orders := itx.Stream("/orders")
	_, err := orders.Append(ctx, client.EventInput{Type: "order-placed", Payload: Order{"tea", 300}})
	if err != nil {
		log.Fatal(err)
	}
	for event, err := range orders.Tail(ctx, client.TailOptions{Types: []string{"order-*"}}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(event.Offset, event.Payload) // event.Payload.Decode(&order) reads it
	}
}

func ExampleStream_Consume() {
	orders := itx.Stream("/orders")
	_, err := orders.Subscribe(ctx, client.Subscription{Key: "mailer", Receiver: &client.Receiver{Pull: true}})
	if err != nil {
		log.Fatal(err)
	}
	err = orders.Consume(ctx, "mailer", func(_ context.Context, events []client.Event) error {
		fmt.Println(len(events), "orders")
		return nil // acknowledges the batch
	})
	fmt.Println(err)
}

func ExampleHandle_HTTPClient() {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://api.github.com/user", nil)
	if err != nil {
		log.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+client.GetSecret("/secrets/github"))
	response, err := itx.HTTPClient().Do(request)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(response.Status, response.Body.Close())
}
