package identity

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/itx/itx/internal/wire/auth"
)

// sharedKind is the kind of the token that stands for a shared link. No text opens it.
const sharedKind = "link"

// NewLink records that the caller has shared a link, so that the link ends with the caller's token. It returns the
// link's id, which is "" if there is nothing for it to end with.
func (k *Keyrings) NewLink(ctx context.Context, project, name string, expires time.Time) (id string, err error) {
	if auth.From(ctx).GetGrant().GetTokenId() == "" {
		return "", nil
	}
	ring, err := k.of(ctx, project)
	if err != nil {
		return "", err
	}
	link, _ := ring.newToken(sharedKind, name)
	link.Token.ExpiresAt = timestamppb.New(expires.Truncate(time.Millisecond))
	return link.GetToken().GetId(), k.issue(ctx, ring, link)
}

// LinkStands reports whether the link with an id from [Keyrings.NewLink] has not ended.
func (k *Keyrings) LinkStands(ctx context.Context, project, id string) (bool, error) {
	if id == "" {
		return true, nil
	}
	ring, err := k.of(ctx, project)
	if err != nil {
		return false, err
	}
	link, err := ring.find(id)
	return link != nil, err
}
