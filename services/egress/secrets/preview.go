package secrets

import (
	"cmp"
	"context"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/wire/errs"
)

// Preview checks a request to set a secret, and compares its material with what is stored.
func (p *Project) Preview(ctx context.Context, preview *egressv1.PreviewRequest) (*egressv1.PreviewResponse, error) {
	request := proto.CloneOf(preview.GetSecret())
	given := request.GetMaterial() != ""
	if !given {
		request.PublicFields = nil // Only the material can say whether it has them.
	}
	info, err := Describe(request, preview.GetAt())
	if err != nil {
		return nil, err
	}
	info.PublicFields, info.Aws, info.Refresh = sortedSet(preview.GetSecret().GetPublicFields()), request.GetAws(), request.GetRefresh()
	current, err := p.get(ctx, info.GetAbsolutePath())
	if err != nil {
		return nil, err
	}
	d := Draft{Info: info}
	if given {
		d.Material, err = materialOf(request)
	}
	if err == nil && given && info.GetAws() != nil {
		err = checkAWS(d)
	}
	if err == nil && info.GetRefresh() != nil {
		err = p.previewRefresh(ctx, d, current.Info().GetRefresh())
	}
	reply := &egressv1.PreviewResponse{Secret: info}
	if err == nil && given && current != nil {
		renewed := info.GetRefresh() != nil
		reply.OtherMaterial = d.Material.GetPrivateKey() != current.material.GetPrivateKey() || !renewed && !sameJSON(d.Material.GetJson(), current.material.GetJson())
	}
	return reply, err
}

// previewRefresh checks a draft's OAuth settings but for the client's secret, and gives them their stored spelling.
func (p *Project) previewRefresh(ctx context.Context, d Draft, before *egressv1.Refresh) error {
	refresh := d.Info.GetRefresh()
	refresh.RefreshToken = ""
	if refresh.GetGrant() != "" {
		if d.Material != nil {
			if err := takeKey(refresh, d.Material); err != nil {
				return err
			}
		} else if refresh.GetClientId() == "" || refresh.GetTokenUrl() == "" { // They come from a key file, which is not at hand.
			refresh.ClientId, refresh.TokenUrl = cmp.Or(refresh.GetClientId(), before.GetClientId()), cmp.Or(refresh.GetTokenUrl(), before.GetTokenUrl())
			return nil
		}
	}
	defer func(path string) { refresh.ClientSecret = path }(refresh.GetClientSecret())
	refresh.ClientSecret = ""
	if err := p.CheckClient(ctx, nil, refresh); err != nil {
		return errs.From(err).Prefixf("refresh")
	}
	return nil
}

// sameJSON ignores white space, escapes and the order of keys.
func sameJSON(a, b string) bool {
	canonical := func(text string) string {
		v := jsontext.Value(text)
		_ = v.Format(jsontext.ReorderRawObjects(true)) // What is not valid stays as it is.
		return string(v)
	}
	return canonical(a) == canonical(b)
}
