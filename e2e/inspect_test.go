package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/internal/wire/errs"
)

func TestExplainKnowsAMountsMembersAndTheirFields(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.Run(t, `async (itx) => {
			const node = { type: "object", properties: { "unit-price": { type: "number" }, next: { $ref: "#/components/schemas/node" } } };
			const requestBody = { content: { "application/json": { schema: { $ref: "#/components/schemas/node" } } } };
			const paths = { "/refunds": { post: { operationId: "refund", requestBody, responses: {} } } };
			const spec = { openapi: "3.0.3", info: { title: "Shop", version: "1" }, paths, components: { schemas: { node } } };
			await itx.openapi.mount({ name: "shop", spec, baseUrl: "https://shop.test" });
			await itx.provideCapability({ name: "store", capability: itx.shop });
			const source = { type: "inline", mainModule: "m.js", modules: { "m.js": "export default { f() {} }" } };
			await itx.provideCapability({ name: "worker", capability: { type: "dynamic-worker", source } });
		}`)
		explain := func(query string) Reply { return p.Get(t, "/v1/contexts/self:explain?"+query) }
		for _, entry := range []string{"shop", "store"} {
			assert.Contains(t, explain("path="+entry).OK(t).Get("members").Raw, `"`+entry+`.refund"`)
			assert.Equal(t, "missing", explain("path="+entry+"&path=refnd").OK(t).Get("outcome").String(), entry)
			field := explain("path=" + entry + "&path=refund").OK(t).Get(`fields.#(type=="number")`)
			assert.JSONEq(t, `{"expression": "args[0].body[\"unit-price\"]", "type": "number"}`, field.Raw, entry)
		}
		assert.Equal(t, "missing", explain("path=secrets&path=read").OK(t).Get("outcome").String())
		assert.False(t, explain("path=secrets&path=set").OK(t).Get("unchecked").Bool())
		assert.True(t, explain("path=worker&path=anything").OK(t).Get("unchecked").Bool())
	})
}

func TestOnlyMembersSeeAndManageOtherContextsSecrets(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		narrowed := p.Post(t, "/v1/contexts/self:narrow", Object{"name": "narrowed"}).OK(t).Get("context.id").String()
		open := p.Post(t, "/v1/contexts/self:extend", Object{"name": "open"}).OK(t).Get("context.id").String()
		secret := Object{"path": "~/token", "material": "the-material", "origins": []string{"https://api.test"}, "ifMatch": "none"}
		p.Post(t, "/v1/contexts/"+narrowed+"/secrets", secret).OK(t)
		p.Post(t, "/v1/contexts/"+narrowed+"/secrets", secret).Fails(t, errs.Conflict, "exists already")
		p.Post(t, "/v1/contexts/"+narrowed+"/secrets:reconnect", Object{"path": "~/token"}).Fails(t, errs.NotFound, "no account")
		assert.Equal(t, `["`+narrowed+`"]`, p.Get(t, "/v1/contexts/self/secrets?all=true").OK(t).Get("secrets.#.context").Raw)

		p.NewToken(t, Object{"context": narrowed}).Get(t, "/v1/contexts/self/secrets").Fails(t, errs.NotFound, "narrowed")
		confined := p.NewToken(t, Object{"context": open})
		confined.Get(t, "/v1/contexts/self/secrets?all=true").Fails(t, errs.Forbidden, "confined")
		for _, verb := range []string{"reconnect", "disconnect"} {
			confined.Post(t, "/v1/contexts/self/secrets:"+verb, Object{"path": "~/token"}).Fails(t, errs.Forbidden, "in person")
		}
	})
}
