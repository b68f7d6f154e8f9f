package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/internal/wire/errs"
)

// provideShop provides a worker that lists its members, and returns the name that it was called by.
func provideShop(t *testing.T, p *Project, filler int) {
	t.Helper()
	p.Run(t, `async (itx) => {
		const members = [
			{ name: "orders/list", instructions: "List orders", types: "(): Promise<string[]>" },
			{ name: "orders/refund", instructions: "Refund an order\nThe money goes back to the card.", types: "(id: string): Promise<void>" },
			{ name: "stock.count", instructions: "Count the stock" },
			...Array.from({ length: vars.filler }, (_, i) => ({ name: "filler-" + i, instructions: "Does nothing at all, number " + i })),
		];
		const source = 'export default { call: ({ path }) => path.join("|") }';
		await itx.provideCapability({
			name: "shop", instructions: "Sells tea, and refunds it.", members,
			capability: { type: "dynamic-worker", source: { type: "inline", mainModule: "m.js", modules: { "m.js": source } } },
		});
	}`, Object{"filler": filler})
}

func (c Caller) search(t *testing.T, query string) (names []string) {
	t.Helper()
	for _, hit := range c.Invoke(t, []string{"search"}, query).OK(t).Get("result").Array() {
		names = append(names, hit.Get("name").String())
	}
	return names
}

func TestSearchFindsEntriesAndMembers(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		provideShop(t, p, 2000)
		assert.JSONEq(t, `{
			"name": "shop.ordersRefund", "path": ["shop", "ordersRefund"], "member": "orders/refund", "kind": "dynamic-worker",
			"instructions": "Refund an order\nThe money goes back to the card.", "types": "ordersRefund(id: string): Promise<void>;"
		}`, p.Invoke(t, []string{"search"}, "refunding orders").OK(t).Get("result.0").Raw)
		assert.Equal(t, []string{"shop.ordersRefund"}, p.search(t, "money"))
		p.Invoke(t, []string{"shop", "makeAFullRefund"}).Fails(t, errs.NotFound, "itx.search(", "\n  ordersRefund(id: string): Promise<void>; // Refund an order")
		assert.Equal(t, "shop", p.search(t, "tea")[0])
		assert.Equal(t, "shop.filler1234", p.search(t, "shop.filler1234")[0])
		assert.Len(t, p.search(t, "nothing"), 8)
		assert.Empty(t, p.search(t, "zebra"))
		streams := p.Invoke(t, []string{"search"}, "append events").OK(t).Get("result.0")
		assert.Equal(t, "streams", streams.Get("name").String())
		assert.Contains(t, streams.Get("types").String(), "append(...events: EventInput[])")

		shop := p.Get(t, "/v1/contexts/"+p.Ref).OK(t).Get("capabilities.0")
		assert.EqualValues(t, 2003, shop.Get("members").Int())
		assert.Less(t, len(shop.Raw), 4096)
		assert.Contains(t, shop.Get("types").String(), "ordersList(): Promise<string[]>;")
		assert.Less(t, len(p.Get(t, "/v1/streams/"+p.ID+"/itx").OK(t).Body), 16<<10, "the members are not in the event")

		p.Invoke(t, []string{"search"}).Fails(t, errs.BadRequest, "words")
		p.Invoke(t, []string{"search"}, strings.Repeat("x", 2000)).Fails(t, errs.LimitExceeded)
		p.TryRun(t, `async (itx) => itx.provideCapability({ name: "x", capability: {}, members: [{ name: "a" }, { name: "a" }] })`).Fails(t, errs.BadRequest, "members[1]")
	})
}

func TestGuardsCoverEachSpellingOfAMember(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.Run(t, `async (itx) => itx.gate({ name: "shop.stockCount", verdict: "deny", beforeProvided: true })`)
		provideShop(t, p, 0)
		p.Run(t, `async (itx) => itx.provideCapability({ name: "lent", capability: itx.shop })`)
		for _, path := range [][]string{{"shop", "stock.count"}, {"shop", "stock", "count"}, {"lent", "stock.count"}} {
			p.Invoke(t, path).Fails(t, errs.Forbidden, "gate")
		}
		assert.Equal(t, "orders/list", p.Invoke(t, []string{"shop", "ordersList"}).OK(t).Get("result").String())
		p.Invoke(t, []string{"shop", "orderList"}).Fails(t, errs.NotFound, `did you mean "ordersList"`)
		for _, entry := range []string{"shop", "lent"} {
			p.Invoke(t, []string{"gate"}, Object{"name": entry + ".ordersRefnd", "verdict": "deny"}).Fails(t, errs.NotFound, "cover nothing", "ordersRefund")
			for _, pair := range [][2]string{{"orders/refund", "ordersRefund"}, {"ordersRefund", "orders/refund"}} {
				child := p.At(p.Run(t, `async (itx) => {
					const child = await itx.extend();
					await child.gate({ path: vars.path, verdict: "deny" });
					return (await child.describe()).context;
				}`, Object{"path": []string{entry, pair[0]}}).String())
				child.Invoke(t, []string{entry, pair[1]}).Fails(t, errs.Forbidden, "gate")
				child.Invoke(t, []string{entry, "ordersList"}).OK(t)
			}
		}

		narrowed := p.NewToken(t, Object{"context": p.Run(t, `async (itx) =>
			(await itx.narrow({ allow: [["shop", "orders/list"], ["shop", "ordersRefun"], ["lent", "ordersList"]] }).describe()).context`).String()})
		assert.NotContains(t, narrowed.Run(t, `(itx) => itx.shop.ordersRefun().catch((error) => error.message)`).String(), "Refund", "an error shows no hidden member")
		narrowed.Invoke(t, []string{"shop", "ordersList"}).OK(t)
		narrowed.Invoke(t, []string{"lent", "orders/list"}).OK(t)
		assert.ElementsMatch(t, []string{"shop.ordersList", "lent.ordersList"}, narrowed.search(t, "list orders")[:2])
		for _, reply := range []Reply{
			narrowed.Invoke(t, []string{"describe"}).OK(t), narrowed.Invoke(t, []string{"search"}, "refund money stock secrets shop").OK(t),
			narrowed.Invoke(t, []string{"shop", "ordersRefun"}).Fails(t, errs.NotFound),
			narrowed.Invoke(t, []string{"gate"}, Object{"name": "shop.ordersRefnd", "verdict": "deny"}).Fails(t, errs.NotFound),
		} {
			assert.NotRegexp(t, `(?i)refund|secrets`, reply.Body)
		}
		narrowed.Invoke(t, []string{"shop", "ordersRefund"}).Fails(t, errs.NotFound, "narrowed")
	})
}
