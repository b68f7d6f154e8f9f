package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/client"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
)

func TestReadsPageByCountAndByBytes(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		ctx, h, url := bounded(t), p.goSDK(t), p.streamURL("/many")
		appendTypes(t, h.Stream("/many"), append(slices.Repeat([]string{"order/made", "order/paid", "noise"}, 400), "rare")...)
		first := p.Get(t, url).OK(t)
		assert.Equal(t, []int64{1000, 1201}, []int64{first.Get("events.#").Int(), first.Get("headOffset").Int()})
		for query, want := range map[string]string{
			"afterOffset=1198":                         "[1199,1200,1201]",
			"afterOffset=5&limit=2":                    "[6,7]",
			"afterOffset=5&beforeOffset=8":             "[6,7]",
			"eventTypes=order/*&limit=3":               "[1,2,4]",
			"eventTypes=rare&eventTypes=other&limit=1": "[1201]",
			"afterOffset=9007199254740993":             "[]",
			"beforeOffset=0":                           "[]",
		} {
			assert.Equal(t, want, p.Via(1).Get(t, url+"?"+query).OK(t).Get("events.#.offset").Raw, query)
		}
		p.Get(t, url+"?afterOffset=-1").Fails(t, errs.BadRequest, "afterOffset")
		assert.Equal(t, "[5,8]", p.Run(t, `async (itx) =>
			(await itx.streams.get("/many").getEvents({ afterOffset: 2, beforeOffset: 11, eventTypes: ["order/paid"] })).map((e) => e.offset)`).Raw)
		assert.Len(t, eventsIn(t, h.Stream("/many")), 1201)

		large := client.EventInput{Type: "large", Payload: strings.Repeat("x", 1<<20-2)}
		_, err := h.Stream("/large").Append(ctx, large, large, large)
		require.NoError(t, err)
		for after := range int64(3) {
			page, err := p.Streams().Read(ctx, &streamsv1.ReadRequest{Namespace: p.ID, Path: "/large", AfterOffset: after})
			require.NoError(t, err)
			require.Len(t, page.GetEvents(), 1)
			assert.Len(t, page.GetEvents()[0].GetPayload(), 1<<20)
		}
	})
}

func TestStreamsAreListedByPath(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		h := p.goSDK(t)
		for _, path := range []string{"/o/2", "/o/é", "/o/1", "/other", "/o/1"} {
			appendTypes(t, h.Stream(path), "e")
		}
		listed := p.Get(t, p.streamURL("?prefix=/o/")).OK(t)
		assert.JSONEq(t, `[["/o/1", 2], ["/o/2", 1], ["/o/é", 1]]`, listed.Get("streams.#.[path,headOffset]").Raw)
		assert.JSONEq(t, `["/o/2"]`, p.Run(t, `async (itx) => (await itx.streams.list({ prefix: "/o", after: "/o/1", limit: 1 })).map((s) => s.path)`).Raw)
		all, err := client.Collect(h.Streams(bounded(t), "/o"))
		require.NoError(t, err)
		assert.Len(t, all, 4)
	})
}

func TestRefsNameStreamsFromAnyContext(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		ctx, h := bounded(t), p.goSDK(t)
		child, err := h.Extend(ctx, client.Child{Name: "worker"})
		require.NoError(t, err)
		description, err := child.Describe(ctx)
		require.NoError(t, err)
		under := description.GetBase() + "/notes"
		paths := p.At(child.Ref()).Run(t, `async (itx) => {
			const refs = ["notes", "/notes", vars.slug + ":/notes", { namespace: vars.id, path: "/notes" }, { path: "notes" }];
			const places = [];
			for (const ref of refs) places.push(...(await itx.streams.get(ref).append({ type: "e" })).map((e) => e.path + " " + e.offset));
			return places;
		}`, Object{"slug": p.Slug, "id": p.ID})
		assert.JSONEq(t, fmt.Sprintf(`["%s 1", "/notes 1", "/notes 2", "/notes 3", "%[1]s 2"]`, under), paths.Raw)

		own := appendTypes(t, child.Stream("notes"), "e")[0]
		assert.Equal(t, []any{under, int64(3), "member", child.Ref()}, []any{own.Path, own.Offset, own.Source.GetKind(), own.Source.GetContext()})
		assert.Len(t, eventsIn(t, child.Stream(p.Slug+":/notes")), 3)
		assert.Empty(t, eventsIn(t, p.Deployment.NewProject(t).goSDK(t).Stream("/notes")))
	})
}

func TestTheGlobalNamespaceIsTheAdmins(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		admin, path := p.Admin(), "/notices/"+p.Slug
		admin.Post(t, "/v1/streams/global"+path+":append", `{"events":[{"type":"rest"}]}`).OK(t)
		admin.At("global").Run(t, `async (itx) => itx.streams.get({ namespace: "global", path: vars.path }).append({ type: "script" })`, Object{"path": path})
		stream := admin.goSDK(t).Stream("global:" + path)
		appendTypes(t, stream, "sdk")

		p.Get(t, "/v1/streams/global"+path).Fails(t, errs.NotFound)
		p.TryRun(t, `async (itx) => itx.streams.get("global:" + vars.path).append({ type: "member" })`, Object{"path": path}).Fails(t, errs.NotFound)
		assert.Equal(t, []string{"rest", "script", "sdk"}, typesOf(eventsIn(t, stream)))
		assert.Zero(t, p.Get(t, p.streamURL(path)).OK(t).Get("headOffset").Int())
	})
}
