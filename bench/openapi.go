package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/testing/topology"
)

// gitHubDocument returns GitHub's OpenAPI document, of 13 MB. It is taken from its npm package when a row first needs it.
var gitHubDocument = sync.OnceValue(func() []byte {
	const version, member = "24.0.0", "package/generated/api.github.com.json"
	folder := filepath.Join(root(), ".tools", "octokit-openapi-"+version)
	if _, err := os.Stat(filepath.Join(folder, member)); err != nil {
		check(os.MkdirAll(folder, 0o750))
		for _, argv := range [][]string{{"npm", "pack", "--silent", "@octokit/openapi@" + version}, {"tar", "xzf", filepath.Base(folder) + ".tgz", member}} {
			cmd := exec.CommandContext(context.Background(), argv[0], argv[1:]...) //nolint:gosec // They are constants.
			cmd.Dir, cmd.Stderr = folder, os.Stderr
			check(cmd.Run())
		}
	}
	return must(os.ReadFile(filepath.Join(folder, member))) //nolint:gosec // Likewise.
})

func millisecondsOf(work func()) float64 {
	began := time.Now()
	work()
	return time.Since(began).Seconds() * 1000
}

// gitHub returns a project, and the function that mounts the document there from a URL.
func (s *stage) gitHub() (project client.Handle, mount func()) {
	document := gitHubDocument()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(document) // The mount fails if it does not arrive.
	}))
	s.later(func() error { server.Close(); return nil })
	project = s.itx(topology.Single, "--egress-allow", "127.0.0.1/32").connect()
	return project, func() {
		must(project.Invoke(s.ctx, "openapi.mount", map[string]any{"name": "github", "specUrl": server.URL}))
	}
}

// mountGitHub measures each mount on a new server, which has nothing of the document.
func mountGitHub(s *stage) func() float64 {
	return func() float64 {
		_, mount := s.gitHub()
		return millisecondsOf(mount)
	}
}

func loadGitHub(*stage) func() float64 {
	document := gitHubDocument()
	return func() float64 { return millisecondsOf(func() { must(openapi3.NewLoader().LoadFromData(document)) }) }
}

// gitHubQueries has what each query must find first.
var gitHubQueries = map[string]string{
	"create an issue": "github.issuesCreate", "merge a pull request": "github.pullsMerge", "list repository issues": "github.issuesListForRepo",
	"delete a repository": "github.reposDelete", "repos/get-content": "github.reposGetContent",
}

// searchGitHub measures the slowest of some searches.
func searchGitHub(mounted bool) side {
	return func(s *stage) func() float64 {
		project, mount := s.gitHub()
		if mounted {
			mount()
		}
		return func() (slowest float64) {
			for query, want := range gitHubQueries {
				var hits []struct {
					Name string `json:"name"`
				}
				slowest = max(slowest, millisecondsOf(func() { check(must(project.Invoke(s.ctx, "search", query)).Decode(&hits)) }))
				if mounted && (len(hits) == 0 || hits[0].Name != want) {
					check(fmt.Errorf("%q found %v, and not %s first", query, hits, want))
				}
			}
			return slowest
		}
	}
}
