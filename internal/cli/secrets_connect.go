package cli

import (
	"context"
	"math"
	"time"

	"github.com/spf13/cobra"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/wire/value"
)

func secretsConnect(a *app) *cobra.Command {
	request := &egressv1.ConnectSecretRequest{Oauth: new(egressv1.OAuthClient)}
	oauth := request.GetOauth()
	var params map[string]string
	var ttl time.Duration
	cmd := command("connect PATH --origin ORIGIN", "Print a link at which a person connects an account")
	cmd.Long = `Print a link at which a person signs in to an OAuth provider. The tokens become the secret at PATH.
Register the redirect URI PUBLIC_URL/connect/callback with the provider first.`
	cmd.Example = `  itx secrets connect google --origin https://www.googleapis.com --issuer https://accounts.google.com \
    --client-id ID --client-secret-path google-client --scope https://www.googleapis.com/auth/calendar --param access_type=offline`
	flags := cmd.Flags()
	flags.StringSliceVar(&request.Origins, "origin", nil, "the only `origins` that the token is sent to")
	flags.StringSliceVar(&request.SharedWith, "shared-with", nil, "the `ids` of the contexts whose confined code may name it")
	flags.StringVar(&oauth.Issuer, "issuer", "", "the provider's `URL`, whose metadata has its endpoints")
	flags.StringVar(&oauth.AuthorizeUrl, "authorize-url", "", "the authorization endpoint's `URL`, in place of --issuer")
	flags.StringVar(&oauth.TokenUrl, "token-url", "", "the token endpoint's `URL`, in place of --issuer")
	flags.StringVar(&oauth.ClientId, "client-id", "", "the OAuth client's `id`")
	flags.StringVar(&oauth.ClientSecret, "client-secret-path", "", "the `path` of the secret that has the OAuth client's secret")
	flags.StringSliceVar(&oauth.Scopes, "scope", nil, "the OAuth `scopes`")
	flags.StringToStringVar(&params, "param", nil, "more parameters of the authorization request, as `name=value`")
	flags.BoolVar(&oauth.PerContext, "per-context", false, "each context below this one connects an account of its own, at '~/NAME'")
	flags.DurationVar(&ttl, "ttl", time.Hour, "how long the link lasts")
	cmd.RunE = a.oneShot(func(ctx context.Context, s session, args []string) error {
		request.Ref, request.Path, request.TtlSeconds = s.here.Ref(), secretPath(args[0]), int32(min(ttl.Seconds(), math.MaxInt32))
		oauth.ClientSecret, oauth.Params = secretPath(oauth.GetClientSecret()), string(value.Of(params))
		reply, err := egressv1.NewAccountServiceClient(s.Conn()).ConnectSecret(ctx, request)
		return a.finish(err, reply, "%s", reply.GetUrl())
	})
	return cmd
}
