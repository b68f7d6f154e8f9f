package e2e

import (
	"io"
	"net/http"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

func TestPruningRemovesWhatNoRefReaches(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		stored := func() int64 {
			return p.Invoke(t, []string{"repos", "config", "info"}).OK(t).Get("result.storedBytes").Int()
		}
		prune := func(c Caller, slug string) Reply { return c.Invoke(t, []string{"repos", "prune"}, slug) }
		f := p.gitClone(t, "config")
		first := f.commit(t, "One", "a", "1")
		f.commit(t, "Tagged", "a", "2")
		f.git(t, "tag", "-am", "Kept", "v1")
		f.git(t, "push", "-q", "origin", "main", "v1")
		before := stored()
		mistake := f.commit(t, "Mistake", "large", noise(600<<10))
		f.git(t, "push", "-qf", "origin", "main")
		f.git(t, "push", "-qf", "origin", first+":main")
		grown := stored()

		assert.EqualValues(t, grown-before, prune(p.Caller, "config").OK(t).Get("result.freedBytes").Int())
		assert.Equal(t, before, stored())
		p.Invoke(t, []string{"repos", "config", "listFiles"}, Object{"commit": mistake}).Fails(t, errs.NotFound, "no commit")
		assert.Equal(t, "2", p.Via(1).gitClone(t, "config", "--branch=v1").read(t, "a"))
		f.git(t, "push", "-q", "origin", "main")
		assert.Equal(t, grown, stored(), "what was pruned can be pushed again")

		confined := p.NewToken(t, Object{"context": p.ID})
		prune(confined, "config").Fails(t, errs.NotFound, "no repo")
		p.At(confined.Ref).Invoke(t, []string{"repos", "create"}, Object{"slug": "given"}).OK(t)
		prune(confined, "given").Fails(t, errs.Forbidden, "can prune it")
	})
}

// It reads the cluster's database, where the keys of a project's records start with "r", its id and a NUL.
func TestReposWorkspacesAndMountsGoWithTheirContext(t *testing.T) {
	t.Parallel()
	p := sharedProject(t, topology.Cluster)
	database := p.Deployment.database(t)
	records := func() []string {
		rows, _ := database.Query(bounded(t), `SELECT encode(key, 'escape') FROM itx_records WHERE key > $1 AND key < $2 AND encode(key, 'escape') ~ $3`,
			[]byte("r"+p.ID+"\x00"), []byte("r"+p.ID+"\x01"), `/itx/repos/|#repo/|/itx/workspace|#catalog/`)
		keys, err := pgx.CollectRows(rows, pgx.RowTo[string])
		require.NoError(t, err)
		return keys
	}
	const fill = `async (itx) => {
		for (const here of [itx, await itx.extend()]) {
			await here.repos.create({ slug: "notes" }).commitFiles({ message: "m", changes: [{ path: "a", content: "a" }] });
			await here.openapi.mount({ name: "tea", spec: vars.spec });
		}
		await itx.workspace.gitClone({ repo: "notes" });
		await itx.workspace.writeFile("notes/b", "b");
	}`
	p.Run(t, fill, Object{"spec": teaSpec})
	projects := records()
	child := p.NewToken(t, Object{"context": p.ID})
	child.Run(t, fill, Object{"spec": teaSpec})
	require.Len(t, records(), 2*len(projects))

	// A clone whose remote answers only once the context has gone.
	asked, deleted := make(chan bool, 1), make(chan bool)
	remote := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		asked <- true
		select {
		case <-deleted:
			_, _ = io.WriteString(w, "0000")
		case <-r.Context().Done():
		}
	})
	p.permitLoopback(t)
	ended := child.invokeInBackground(t, []string{"workspace", "gitClone"}, Object{"url": remote.URL + "/late.git"})
	receive(t, asked)
	p.Invoke(t, []string{"contexts", "delete"}, child.Ref).OK(t)
	close(deleted)
	receive(t, ended)
	assert.ElementsMatch(t, projects, records())
	assert.NotContains(t, p.Run(t, `async (itx) => itx.streams.list({ prefix: "/contexts" })`).Raw, child.Ref)

	p.Admin().At("global").Invoke(t, []string{"projects", "delete"}, p.ID).OK(t)
	assert.Empty(t, records())
}
