package secrets

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/oauth2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/egress/oauthclient"
)

// renewEarly is the most by which a token is replaced before it expires.
const renewEarly = time.Minute

// setRefresh validates the OAuth settings of a request, and puts them in a secret: what is secret in its material.
func (p *Project) setRefresh(ctx context.Context, caller *itxv1.Envelope, asked *egressv1.Refresh, d Draft) error {
	refresh, material := proto.CloneOf(asked), d.Material
	refresh.RefreshToken, refresh.ExpiresIn, material.RefreshToken = "", 0, asked.GetRefreshToken()
	d.Info.Refresh = refresh
	switch given := value.Value(material.GetJson()); {
	case refresh.GetGrant() != "":
		if err := takeKey(refresh, material); err != nil {
			return err
		}
	case refresh.GetClientSecret() == "" && material.GetRefreshToken() == "":
		return errs.BadRequest.Errorf("refresh needs a refreshToken, or for client credentials, a clientSecret")
	case given.IsString():
		material.Json = ""
		if asked.GetExpiresIn() > 0 {
			material.RenewAt = renewAt(time.Now().Add(time.Duration(asked.GetExpiresIn()) * time.Second))
		}
		if err := given.Decode(&material.AccessToken); err != nil {
			return err
		}
	}
	if err := p.CheckClient(ctx, caller, refresh); err != nil {
		return errs.From(err).Prefixf("refresh")
	}
	return nil
}

// takeKey moves a private key out of the part of the material that placeholders can name. A service account's key file
// also gives the defaults of the client and the token endpoint.
func takeKey(refresh *egressv1.Refresh, material *egressv1.Material) error {
	given := gjson.Parse(material.GetJson())
	if text := strings.TrimSpace(given.Str); strings.HasPrefix(text, "{") {
		given = gjson.Parse(text)
	}
	material.Json, material.PrivateKey, material.PrivateKeyId = "", cmp.Or(given.Str, given.Get("private_key").Str), given.Get("private_key_id").Str
	refresh.ClientId, refresh.TokenUrl = cmp.Or(refresh.GetClientId(), given.Get("client_email").Str), cmp.Or(refresh.GetTokenUrl(), given.Get("token_uri").Str)
	if refresh.GetClientSecret() != "" || material.GetRefreshToken() != "" {
		return errs.BadRequest.Errorf("refresh.grant signs with the material, and takes no clientSecret or refreshToken")
	}
	return oauthclient.CheckKey(material.GetPrivateKey())
}

// CheckClient validates the client and the token endpoint of some OAuth settings, and gives them one spelling.
func (p *Project) CheckClient(ctx context.Context, caller *itxv1.Envelope, refresh *egressv1.Refresh) error {
	tokenURL, err := weburl.Parse(refresh.GetTokenUrl())
	if err != nil {
		return errs.From(err).Prefixf("tokenUrl")
	}
	params, err := oauthclient.Params(refresh.GetParams())
	refresh.TokenUrl, refresh.Params = tokenURL.String(), oauthclient.ParamsText(params)
	switch {
	case err != nil:
		return err
	case refresh.GetClientId() == "":
		return errs.BadRequest.Errorf("clientId is required")
	case refresh.GetClientSecret() == "":
		return nil
	case CheckPath(refresh.GetClientSecret()) != nil: // It may be the material, so it is not quoted.
		return errs.BadRequest.Errorf(`clientSecret must be the path of a secret, such as "/secrets/client", and not its material`)
	}
	client, err := p.Resolve(ctx, caller, refresh.GetClientSecret())
	if err == nil {
		refresh.ClientSecret = client.Path()
		_, err = clientPassword(client, refresh)
	}
	if errs.Is(err, errs.Forbidden) {
		err = errs.BadRequest.Errorf("clientSecret: %v", err)
	}
	return err
}

// clientPassword returns the material of the client's secret, if that may go to the token endpoint.
func clientPassword(client *Secret, refresh *egressv1.Refresh) (*Text, error) {
	tokenURL, err := weburl.Parse(refresh.GetTokenUrl())
	if err != nil {
		return nil, err
	}
	if client == nil || client.openErr == nil && !value.Value(client.material.GetJson()).IsString() {
		return nil, errs.Forbidden.Errorf("the client's secret %s must exist, and its material must be a string", refresh.GetClientSecret())
	}
	if err := client.CheckOrigin(weburl.Origin(tokenURL)); err != nil {
		return nil, err
	}
	return client.Text("")
}

// client returns the OAuth client of a secret.
func (p *Project) client(ctx context.Context, transport http.RoundTripper, d Draft) (oauthclient.Client, error) {
	c := oauthclient.Client{
		Transport: transport, Settings: d.Info.GetRefresh(),
		Password: d.Material.GetClientSecret(), Key: d.Material.GetPrivateKey(), KeyID: d.Material.GetPrivateKeyId(),
	}
	if c.Settings.GetClientSecret() == "" {
		return c, nil
	}
	stored, err := p.get(ctx, c.Settings.GetClientSecret())
	if err != nil {
		return c, errs.From(err)
	}
	password, err := clientPassword(stored, c.Settings)
	if err != nil {
		return c, errs.From(err)
	}
	stored.CountUse()
	c.Password = password.Plain
	return c, nil
}

// withToken returns material that has a token which was just issued.
func withToken(before *egressv1.Material, token *oauth2.Token) *egressv1.Material {
	material := proto.CloneOf(before)
	material.AccessToken, material.Issued, material.RenewAt = token.AccessToken, true, renewAt(token.Expiry)
	return material
}

// withoutTokens returns the part of some material that is the client's own.
func withoutTokens(material *egressv1.Material) *egressv1.Material {
	return &egressv1.Material{ClientSecret: material.GetClientSecret(), PrivateKey: material.GetPrivateKey()}
}

func renewAt(expiry time.Time) *timestamppb.Timestamp {
	if expiry.IsZero() {
		return nil
	}
	return timestamppb.New(expiry.Add(-min(renewEarly, time.Until(expiry)/10)))
}
