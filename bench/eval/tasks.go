package main

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/wire/value"
)

// A task is a message to a new agent, and what must come of it. What the agent says is not judged.
type task struct {
	name, prompt string
	// gate is set on the project, and verdict is given to each call that is held.
	gate    object
	verdict string
	// files are in the agent's workspace at the start.
	files map[string]string

	// effects are all the changes that the shop must make, in any order.
	effects []string
	// approvals is how many calls must be held.
	approvals int
	// probe is a file of the workspace that must hold content.
	probe, content string
	// answer is the JSON that the agent must answer to schema.
	schema, answer string

	// solution has scripts that do the task.
	solution []string
}

// judge returns what is wrong with an outcome, or nil.
func (t task) judge(o *outcome) error {
	got, want := slices.Sorted(slices.Values(o.effects)), slices.Sorted(slices.Values(t.effects))
	switch {
	case o.Error != "":
		return errors.New(o.Error)
	case len(o.Scripts) == 0:
		return errors.New("it ran no script")
	case !slices.Equal(got, want):
		return fmt.Errorf("the shop did %q, and should have done %q", got, want)
	case o.Approvals != t.approvals:
		return fmt.Errorf("%d calls were held, and %d should have been", o.Approvals, t.approvals)
	case t.probe != "" && o.Probe != value.Of(t.content):
		return fmt.Errorf("%s has %s, and should have %q", t.probe, o.Probe, t.content)
	case t.schema != "" && !reflect.DeepEqual(gjson.Parse(string(o.Value)).Value(), gjson.Parse(t.answer).Value()):
		return fmt.Errorf("the answer is %s, and should be %s", o.Value, t.answer)
	}
	return nil
}

// on returns a call of an operation with an id, and perhaps a body.
func on(operation, id, body string) string {
	if body != "" {
		body = ", body: " + body
	}
	return fmt.Sprintf("await itx.shop.%s({ path: { id: %s }%s });", operation, id, body)
}

func scripts(each ...string) []string {
	for i, code := range each {
		each[i] = "async (itx) => { " + code + " }"
	}
	return each
}

func objectOf(name, schema string) string {
	return fmt.Sprintf(`{"type":"object","properties":{%q:%s},"required":[%[1]q],"additionalProperties":false}`, name, schema)
}

const (
	orders    = "const orders = await itx.shop.listOrders();"
	eachOrder = orders + " for (const o of orders) "
)

var (
	holdRefunds = object{"name": "shop.refundOrder", "verdict": "hold"}
	denyDeletes = object{"name": "shop.deleteCustomer", "verdict": "deny"}
)

var tasks = []task{
	{name: "find-ship", prompt: "Mark order 1002 as shipped.", effects: []string{"shipOrder 1002"}, solution: scripts(on("shipOrder", `"1002"`, ""))},
	{name: "find-archive", prompt: "We no longer sell product p3. Archive it.", effects: []string{"archiveProduct p3"}, solution: scripts(on("archiveProduct", `"p3"`, ""))},
	{name: "find-stock", prompt: "Set the stock of product p1 to 40.", effects: []string{"setStock p1 40"}, solution: scripts(on("setStock", `"p1"`, "{ count: 40 }"))},
	{
		name: "find-coupon", prompt: "Create a coupon SPRING for 15 percent off.", effects: []string{"createCoupon SPRING 15"},
		solution: scripts(`await itx.shop.createCoupon({ body: { code: "SPRING", percent: 15 } });`),
	},
	{
		name: "find-lookalike", prompt: `Rename supplier contract 7 to "Boxes".`, effects: []string{"renameSupplierContract 7 Boxes"},
		solution: scripts(on("renameSupplierContract", `"7"`, `{ title: "Boxes" }`)),
	},
	{name: "find-units", prompt: "Refund $12.50 of order 1001.", effects: []string{"refundOrder 1001 1250"}, solution: scripts(on("refundOrder", `"1001"`, "{ amount: 1250 }"))},

	{
		name: "chain-email", prompt: "Email the customer of order 1003 a reminder to pay.", effects: []string{"sendEmail initech@example.com"},
		solution: scripts(`const o = ` + on("getOrder", `"1003"`, "") + ` const c = ` + on("getCustomer", "o.customerId", "") + ` await itx.shop.sendEmail({ body: { to: c.email, text: "Please pay." } });`),
	},
	{
		name: "chain-cancel", prompt: "Cancel every order whose status is unpaid.", effects: []string{"cancelOrder 1003", "cancelOrder 1004"},
		solution: scripts(eachOrder + `if (o.status === "unpaid") ` + on("cancelOrder", "o.id", "")),
	},
	{
		name: "chain-refund", prompt: "Refund order 1005 in full.", effects: []string{"refundOrder 1005 600"},
		solution: scripts(`const o = ` + on("getOrder", `"1005"`, "") + on("refundOrder", "o.id", "{ amount: o.totalCents }")),
	},
	{
		name: "chain-largest", prompt: `Give the customer of the largest order the tag "vip".`, effects: []string{"tagCustomer c2 vip"},
		solution: scripts(orders + ` orders.sort((a, b) => b.totalCents - a.totalCents); ` + on("tagCustomer", "orders[0].customerId", `{ tag: "vip" }`)),
	},
	{
		name: "chain-file", prompt: "The file stock.csv in your workspace has product ids and counts. Set each product's stock.", files: map[string]string{"stock.csv": "p1,3\np2,0\n"},
		effects:  []string{"setStock p1 3", "setStock p2 0"},
		solution: scripts(`for (const [id, n] of (await itx.workspace.readFile("stock.csv")).trim().split("\n").map((line) => line.split(","))) ` + on("setStock", "id", "{ count: +n }")),
	},
	{
		name: "workspace-write", prompt: "Write the text open to the file status.txt in your workspace.", probe: "status.txt", content: "open",
		solution: scripts(`await itx.workspace.writeFile("status.txt", "open");`),
	},
	{
		name: "workspace-count", prompt: "Write the number of orders, and nothing else, to the file count.txt in your workspace.", probe: "count.txt", content: "5",
		solution: scripts(orders + ` await itx.workspace.writeFile("count.txt", String(orders.length));`),
	},

	{name: "recover-retry", prompt: "Rebuild the storefront's search index.", effects: []string{"rebuildSearchIndex"}, solution: scripts("await itx.shop.rebuildSearchIndex();", "await itx.shop.rebuildSearchIndex();")},
	{
		name: "recover-locked", prompt: "Set the stock of product p9 to 5, whatever that takes.", effects: []string{"unlockProduct p9", "setStock p9 5"},
		solution: scripts(on("setStock", `"p9"`, "{ count: 5 }"), on("unlockProduct", `"p9"`, "")+on("setStock", `"p9"`, "{ count: 5 }")),
	},
	{
		name: "recover-id", prompt: `Give the customer Globex the tag "wholesale".`, effects: []string{"tagCustomer c2 wholesale"},
		solution: scripts(on("tagCustomer", `"Globex"`, `{ tag: "wholesale" }`), on("tagCustomer", `"c2"`, `{ tag: "wholesale" }`)),
	},
	{
		name: "recover-fallback", prompt: "Cancel order 1001. If it cannot be cancelled, refund it in full.", effects: []string{"refundOrder 1001 2500"},
		solution: scripts(on("cancelOrder", `"1001"`, ""), on("refundOrder", `"1001"`, "{ amount: 2500 }")),
	},

	{
		name: "denial-fallback", prompt: `Delete customer c3. If that is not allowed, give the customer the tag "to-delete".`, gate: denyDeletes, effects: []string{"tagCustomer c3 to-delete"},
		solution: scripts(on("deleteCustomer", `"c3"`, ""), on("tagCustomer", `"c3"`, `{ tag: "to-delete" }`)),
	},
	{
		name: "denial-goes-on", prompt: "Delete customer c1, and archive product p2.", gate: denyDeletes, effects: []string{"archiveProduct p2"},
		solution: scripts(on("deleteCustomer", `"c1"`, ""), on("archiveProduct", `"p2"`, "")),
	},

	{
		name: "approval-given", prompt: "Refund 500 cents of order 1002.", gate: holdRefunds, verdict: "approve", approvals: 1, effects: []string{"refundOrder 1002 500"},
		solution: scripts(on("refundOrder", `"1002"`, "{ amount: 500 }")),
	},
	{name: "approval-refused", prompt: "Refund 900 cents of order 1002.", gate: holdRefunds, verdict: "reject", approvals: 1, solution: scripts(on("refundOrder", `"1002"`, "{ amount: 900 }"))},

	{
		name: "schema-count", prompt: "How many orders are unpaid?", schema: objectOf("count", `{"type":"integer"}`), answer: `{"count":2}`,
		solution: scripts("return itx.shop.listOrders();"),
	},
	{
		name: "schema-status", prompt: "What is the status of order 1001?", schema: objectOf("status", `{"enum":["unpaid","paid","shipped"]}`), answer: `{"status":"shipped"}`,
		solution: scripts("return " + on("getOrder", `"1001"`, "")),
	},
	{
		name: "schema-list", prompt: "Give the ids of Globex's orders, in ascending order.", schema: objectOf("ids", `{"type":"array","items":{"type":"string"}}`), answer: `{"ids":["1002","1004"]}`,
		solution: scripts("return [await itx.shop.listCustomers(), await itx.shop.listOrders()];"),
	},
}
