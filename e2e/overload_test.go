package e2e

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

func TestAProjectOverItsRateSlowsNoOther(t *testing.T) {
	t.Parallel()
	d := deploy(t, topology.Config{Shape: topology.Single, Args: []string{"--max-rate", "3"}})
	loud, quiet := d.Admin().Post(t, "/v1/contexts/default/tokens", Object{}).OK(t).Get("token").String(), d.NewProject(t)
	eventually(t, func(c *assert.CollectT) {
		reply := d.Admin().As(loud).Get(t, "/v1/contexts/default")
		assert.Equal(c, http.StatusTooManyRequests, reply.Status)
		assert.Equal(c, "rate", reply.Get("details.reason").String())
	})
	quiet.Get(t, "/v1/contexts/"+quiet.ID).OK(t)
}

func TestALargeRequestIsNotReadForAStranger(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		conn, err := net.Dial("tcp", p.Gateway.HTTP)
		require.NoError(t, err)
		defer conn.Close() //nolint:errcheck // The test is over.
		require.NoError(t, conn.SetDeadline(time.Now().Add(waitLimit)))
		_, err = fmt.Fprintf(conn, "POST /v1/contexts/%s:run HTTP/1.1\r\nHost: itx\r\nAuthorization: Bearer wrong\r\nContent-Length: %d\r\n\r\n", p.ID, 30<<20)
		require.NoError(t, err)
		status, err := bufio.NewReader(conn).ReadString('\n')
		require.NoError(t, err)
		assert.Contains(t, status, "401")
	})
}

func TestAFullDiskOrProjectRefusesWritesAndLosesNothing(t *testing.T) {
	t.Parallel()
	d := deploy(t, topology.Config{Shape: topology.Single})
	p, server := d.NewProject(t), d.Gateway(0)
	write := func() Reply { return p.Post(t, p.streamURL("/s:append"), Object{"events": []Object{{"type": "t"}}}) }
	write().OK(t)
	p.Invoke(t, []string{"extend"}, Object{"name": "spare"}).OK(t)
	token := p.Post(t, "/v1/contexts/"+p.ID+"/tokens", Object{}).OK(t)

	args := server.Args
	server.Args = append(slices.Clip(args), "--disk-reserve", fmt.Sprint(1<<30))
	require.NoError(t, server.Restart(t.Context()))
	write().Fails(t, errs.LimitExceeded, "disk is full")
	p.Run(t, `async () => 1`) // An owner's script may be what makes room.
	p.Post(t, "/v1/contexts/"+p.ID+":run", Object{"code": `async () => 1`, "enqueued": true}).Fails(t, errs.LimitExceeded, "disk is full")
	assert.EqualValues(t, 1, p.Get(t, p.streamURL("/s")).OK(t).Get("headOffset").Int())
	p.Invoke(t, []string{"contexts", "delete"}, "spare").OK(t)
	p.Invoke(t, []string{"tokens", "revoke"}, token.Get("id").String()).OK(t)

	server.Args = append(slices.Clip(args), "--project-quota", "1")
	require.NoError(t, server.Restart(t.Context()))
	assert.EqualValues(t, 2, write().OK(t).Get("events.0.offset").Int())

	p.Run(t, `async (itx) => {
		const hog = await itx.extend({ name: "hog" });
		await hog.streams.get("bulk").append(...[1, 2].map(() => ({ type: "t", payload: "x".repeat(600000) })));
	}`)
	eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, string(errs.OverQuota), write().Get("details.reason").String())
	})
	d.NewProject(t).Run(t, `async () => 1`)
	p.Invoke(t, []string{"contexts", "delete"}, "hog").OK(t)
	eventually(t, func(c *assert.CollectT) { write().OK(c) })
}
