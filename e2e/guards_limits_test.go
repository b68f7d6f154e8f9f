package e2e

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

func TestConcurrentRefundsNeverPassALimitAcrossACrash(t *testing.T) {
	isolated(t, []topology.Shape{topology.Single}, topology.Config{}, func(t *testing.T, p *Project) {
		var total atomic.Int64
		begun, killed := make(chan struct{}, 200), make(chan struct{})
		_, err := p.goSDK(t).Provide(bounded(t), "shop", Object{"price": func() {}, "refund": func(amount int64) {
			total.Add(amount)
			begun <- struct{}{}
			<-killed
		}})
		require.NoError(t, err)
		agent := p.confinedChild(t, "agent")
		p.CLI(t, "guards", "gate", "shop.refund", "--deny", "--max", "500", "--sum", "args[0]", "--key", "daily").OK(t)
		refund := func(count int) (replies []<-chan Reply) {
			for range count {
				replies = append(replies, agent.invokeInBackground(t, []string{"shop", "refund"}, 49))
			}
			return replies
		}

		replies := refund(200)
		receive(t, begun)
		p.Deployment.crash(t)
		close(killed)
		eventually(t, func(c *assert.CollectT) { agent.Invoke(t, []string{"shop", "price"}).OK(c) })
		for _, reply := range append(replies, refund(200)...) {
			receive(t, reply)
		}
		assert.LessOrEqual(t, total.Load(), int64(490))
		assert.Contains(t, p.CLI(t, "guards").OK(t), "used 490")
		p.CLI(t, "guards", "reset", "daily").OK(t)
		receive(t, refund(1)[0]).OK(t)
	})
}

func TestAGateRemembersForEachChildThatAMemberMade(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		shop := new(refunds)
		p.tools(t, Object{"shop": shop})
		ann, bob := p.confinedChild(t, "ann"), p.confinedChild(t, "bob")
		gate := func(most int) {
			limit := Object{"max": most, "sum": "args[0].amount", "windowMs": 3_600_000}
			p.Invoke(t, []string{"gate"}, Object{"name": "shop.refund", "verdict": "hold", "key": "daily", "per": "child", "limit": limit}).OK(t)
		}
		refund := []string{"shop", "refund"}
		gate(50)
		ann.Invoke(t, refund, Object{"amount": 49}).OK(t)
		bob.Invoke(t, refund, Object{"amount": 30}).OK(t)
		gate(60)
		held, reply := p.callHeld(t, ann.child(t, "fresh"), refund, Object{"amount": 20})
		assert.Contains(t, held.Raw, "would pass the limit of 60")
		p.decide(t, held.Get("id").String(), "approve")
		receive(t, reply).OK(t)
		p.expect(t, `return (await itx.guards.list()).map((g) => g.children)`, `[[{"child": "ann", "used": 69}, {"child": "bob", "used": 30}]]`)
		bob.expect(t, `const [gate] = await itx.guards.list(); return [gate.used, gate.children ?? null, await code(() => itx.guards.reset("daily"))]`, `[30, null, "FORBIDDEN"]`)

		p.eval(t, `
			await itx.guards.lift("daily");
			await itx.gate({ name: "shop.refund", verdict: "deny", key: "taint", after: [["shop", "price"]], per: "child" });`)
		ann.expect(t, `await itx.shop.refund({ amount: 1 }); await itx.shop.Price(); return code(() => itx.shop.refund({ amount: 1 }))`, `"FORBIDDEN"`)
		bob.Invoke(t, refund, Object{"amount": 1}).OK(t)
		p.eval(t, `await itx.guards.reset("taint", { child: "ann" });`)
		ann.Invoke(t, refund, Object{"amount": 1}).OK(t)
		p.Invoke(t, []string{"guards", "lift"}, "daily").Fails(t, errs.NotFound)
		assert.EqualValues(t, 102, shop.total.Load())
	})
}
