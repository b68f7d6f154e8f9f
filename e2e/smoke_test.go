package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
)

func TestEveryDoorReachesOneStream(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		p.Post(t, "/v1/streams/"+p.Slug+"/doors:append", `{"events": [{"type": "rest"}]}`).OK(t)
		_, err := p.Via(1).Streams().Append(bounded(t), &streamsv1.AppendRequest{
			Namespace: p.ID, Path: "/doors", Events: []*streamsv1.EventInput{{Type: "grpc"}},
		})
		require.NoError(t, err)
		p.Run(t, `async (itx) => itx.streams.get("/doors").append({ type: vars.door })`, Object{"door": "script"})
		p.CLI(t, "run", "-e", `async (itx) => itx.streams.get("/doors").append({ type: "cli" })`).OK(t)

		read := p.Via(1).Get(t, "/v1/streams/"+p.ID+"/doors").OK(t)
		assert.JSONEq(t, `["rest", "grpc", "script", "cli"]`, read.Get("events.#.type").Raw)
	})
}
