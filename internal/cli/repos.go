package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/value"
)

func reposCommand(a *app) *cobra.Command {
	list := a.client("list", "List the repos", a.listRepos)
	create := a.verb("create SLUG", "Make an empty repo", "created", func(ctx context.Context, s session, args []string) error {
		_, err := s.here.Invoke(ctx, "repos.create", map[string]string{"slug": args[0]})
		return err
	})
	remove := a.verb("delete SLUG", "Remove a repo with all its history", "deleted", func(ctx context.Context, s session, args []string) error {
		_, err := s.here.Invoke(ctx, "repos.delete", args[0])
		return err
	})
	prune := a.verb("prune SLUG", "Remove the commits and files that no branch or tag reaches", "pruned", func(ctx context.Context, s session, args []string) error {
		_, err := s.here.Invoke(ctx, "repos.prune", args[0])
		return err
	})
	url := command("url SLUG", "Print the URL that git clones a repo from")
	url.Long = "Print the URL that git clones a repo from. Git asks for a password, which is an itx token; the user name may be anything."
	url.Example = `  git clone $(itx repos url config)`
	url.RunE = a.oneShot(a.printRepoURL)
	return group("repos", "Make, list and remove git repos", list, create, url, prune, remove)
}

func (a *app) listRepos(ctx context.Context, s session, _ []string) error {
	page := func(after string) ([]*registryv1.RepoInfo, error) {
		result, err := s.here.Invoke(ctx, "repos.list", map[string]string{"after": after})
		if err != nil {
			return nil, err
		}
		items, err := value.Value(result.String()).Items()
		repos := make([]*registryv1.RepoInfo, len(items))
		for i, item := range items {
			repos[i] = new(registryv1.RepoInfo)
			err = cmp.Or(err, apijson.Codec{SkipUnknown: true}.Unmarshal([]byte(item), repos[i]))
		}
		return repos, err
	}
	return printPages(a, (*registryv1.RepoInfo).GetId, page, "SLUG\tCONTEXT\tCREATED", func(r *registryv1.RepoInfo) []any {
		return []any{r.GetSlug(), r.GetContext(), r.GetCreatedAt()}
	})
}

func (a *app) printRepoURL(ctx context.Context, s session, args []string) error {
	info, err := client.Call[map[string]any](ctx, s.here.At("repos", "get", args[0], "info"))
	if err != nil {
		return err
	}
	server := cmp.Or(a.url, a.data.Owner().URL)
	if !strings.HasPrefix(server, "http://") && !strings.HasPrefix(server, "https://") {
		return client.Unavailable.Errorf("git needs a server's HTTP address; start `itx serve`, or set ITX_URL to its http or https URL")
	}
	path, _ := info["gitPath"].(string)
	url := strings.TrimSuffix(server, "/") + path
	return a.io.PrintEither(map[string]string{"url": url}, url)
}
