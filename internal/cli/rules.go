package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/itx/itx/client"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/cli/stdio"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

const maxRulesFileBytes = 4 << 20

func rulesCommand(a *app) *cobra.Command {
	list := a.client("list", "List the rules, in the order in which they are tried", func(ctx context.Context, s session, _ []string) error {
		reply, err := s.egress.GetRules(ctx, &egressv1.GetRulesRequest{Ref: s.here.Ref()})
		if err != nil {
			return err
		}
		return stdio.PrintList(a.io, reply.GetRules(), "KEY\tVERDICT\tHOSTS\tMETHODS\tPATH\tSECRETS\tAPPROVERS", func(rule *egressv1.Rule) []any {
			match := rule.GetMatch()
			return []any{rule.GetKey(), rule.GetVerdict(), match.GetHosts(), match.GetMethods(), match.GetPathPrefix(), match.GetSecrets(), rule.GetApprovers()}
		})
	})
	set := a.verb("set FILE", "Replace the rules with a JSON list, from a file or - for standard input", "set the rules from", func(ctx context.Context, s session, args []string) error {
		text, err := a.io.ReadText(ctx, args[0], maxRulesFileBytes)
		if err != nil {
			return err
		}
		request := new(egressv1.SetRulesRequest)
		if list := value.Value(strings.TrimSpace(text)); list.Check() != nil || !strings.HasPrefix(string(list), "[") {
			return client.BadRequest.Errorf("%s must be a JSON list of rules, as `itx rules list --json` prints it", stdio.NameOf(args[0]))
		}
		if err := apijson.Unmarshal([]byte(`{"rules":`+text+`}`), request); err != nil {
			return errs.From(err).Prefixf("%s", stdio.NameOf(args[0]))
		}
		return editRules(ctx, s, func([]*egressv1.Rule) ([]*egressv1.Rule, error) { return request.GetRules(), nil })
	})
	remove := a.verb("remove KEY", "Remove a rule", "removed", func(ctx context.Context, s session, args []string) error {
		return editRules(ctx, s, func(rules []*egressv1.Rule) ([]*egressv1.Rule, error) {
			at, err := indexOfRule(rules, args[0])
			if err != nil {
				return nil, err
			}
			return slices.Delete(rules, at, at+1), nil
		})
	})
	return listingGroup("rules", "Allow, deny or hold the project's HTTP requests", list, rulesAdd(a), remove, set)
}

func rulesAdd(a *app) *cobra.Command {
	var before string
	var timeout time.Duration
	rule := &egressv1.Rule{Match: new(egressv1.Match)}
	cmd := a.verb("add KEY VERDICT", "Add a rule that will allow, deny or hold, or replace the one with its key", "saved", func(ctx context.Context, s session, args []string) error {
		rule.Key, rule.Verdict, rule.TimeoutMs = args[0], args[1], timeout.Milliseconds()
		return editRules(ctx, s, func(rules []*egressv1.Rule) (_ []*egressv1.Rule, err error) {
			// It goes before a rule that matches everything, after which none is tried.
			at := slices.IndexFunc(rules, func(r *egressv1.Rule) bool { return proto.Size(r.GetMatch()) == 0 })
			if old, missing := indexOfRule(rules, rule.GetKey()); missing == nil {
				rules, at = slices.Delete(rules, old, old+1), old
			} else if at < 0 {
				at = len(rules)
			}
			if before != "" {
				if at, err = indexOfRule(rules, before); err != nil {
					return nil, err
				}
			}
			return slices.Insert(rules, at, rule), nil
		})
	})
	flags := cmd.Flags()
	flags.StringSliceVar(&rule.Match.Hosts, "host", nil, "the `hosts` that it matches, such as api.example.com or *.example.com")
	flags.StringSliceVar(&rule.Match.Methods, "method", nil, "the `methods` that it matches")
	flags.StringVar(&rule.Match.PathPrefix, "path-prefix", "", "the `start` of the paths that it matches")
	flags.StringSliceVar(&rule.Match.Secrets, "secret", nil, "it matches a request that names one of these `paths`")
	flags.StringSliceVar(&rule.Approvers, "approver", nil, "the only `emails` or groups that may decide what it holds")
	flags.DurationVar(&timeout, "expires-in", 0, "how long a held request waits; 24h by default")
	flags.StringVar(&rule.IdempotencyHeader, "idempotency-header", "", "the `header` by which the server makes a repeated request only once")
	flags.StringVar(&before, "before", "", "the `key` of the rule to put it before; by default it goes last, but before one that matches everything")
	return cmd
}

func indexOfRule(rules []*egressv1.Rule, key string) (int, error) {
	at := slices.IndexFunc(rules, func(rule *egressv1.Rule) bool { return rule.GetKey() == key })
	if at < 0 {
		return 0, client.NotFound.Errorf("there is no rule %q; `itx rules` lists them", key)
	}
	return at, nil
}

// editRules applies an edit to the rules as they are now, and again if someone else saves them in between.
func editRules(ctx context.Context, s session, edit func([]*egressv1.Rule) ([]*egressv1.Rule, error)) error {
	return wait.Retry(ctx, func() (again bool, _ error) {
		current, err := s.egress.GetRules(ctx, &egressv1.GetRulesRequest{Ref: s.here.Ref()})
		if err != nil {
			return false, err
		}
		rules, err := edit(current.GetRules())
		if err == nil {
			_, err = s.egress.SetRules(ctx, &egressv1.SetRulesRequest{Ref: s.here.Ref(), Rules: rules, IfMatch: current.GetRevision()})
		}
		return errs.Is(err, errs.Conflict), err
	})
}
