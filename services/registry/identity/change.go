package identity

import (
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/streampath"
)

// A change is a commit to a keyring that is being put together.
type change struct {
	ring   *keyring
	commit *streamsv1.CommitRequest
	ended  []string
}

func (c *change) event(eventType, key string, payload proto.Message) {
	event := processor.Event(eventType, payload)
	event.IdempotencyKey = key
	c.commit.Events = append(c.commit.Events, event)
}

// attachments returns what is kept beside a token: the hold that keeps its context from expiring, and the work that ends it on time.
func (c *change) attachments(created *registryv1.TokenCreated) (holds []string, expiry []*streamsv1.Due) {
	token := created.GetToken()
	if root := created.GetRoot(); root != nil {
		holds = append(holds, streampath.Hold(root.GetBase(), token.GetId()))
	}
	if token.GetExpiresAt() != nil {
		expiry = append(expiry, c.ring.Tenure().Due(token.GetExpiresAt().AsTime(), expireWork, c.ring.project, token.GetId()))
	}
	return holds, expiry
}

// put adds a token. If before is not nil, the token replaces that one, which has the same id and root.
func (c *change) put(before, created *registryv1.TokenCreated) {
	switch {
	case created.GetPerson() != nil:
		c.event(personAdded, "", created)
	case before != nil:
		c.event(tokenChanged, "", created)
	default:
		c.event(tokenCreated, "", created)
	}
	holds, expiry := c.attachments(created)
	for _, hold := range holds {
		c.commit.Records = append(c.commit.Records, &streamsv1.Record{Key: hold})
	}
	if !proto.Equal(before.GetToken().GetExpiresAt(), created.GetToken().GetExpiresAt()) {
		_, superseded := c.attachments(before)
		c.commit.Due, c.commit.Done = append(c.commit.Due, expiry...), append(c.commit.Done, superseded...)
	}
}

// drop takes a token out of the state. What came through it goes on, unless key says that it was revoked.
func (c *change) drop(created *registryv1.TokenCreated, reason, key string) {
	eventType := tokenRevoked
	if created.GetPerson() != nil {
		eventType = personRemoved
	}
	c.event(eventType, key, &registryv1.TokenRevoked{Id: created.GetToken().GetId(), Reason: reason})
	holds, expiry := c.attachments(created)
	c.commit.DeleteRecords, c.commit.Done, c.commit.Essential = append(c.commit.DeleteRecords, holds...), append(c.commit.Done, expiry...), true
}

// revoke ends a token, which may have expired.
func (c *change) revoke(created *registryv1.TokenCreated) {
	id := created.GetToken().GetId()
	c.drop(created, "revoked", revokedKey(id))
	c.commit.DeleteRecords, c.ended = append(c.commit.DeleteRecords, expiredKey(id)), append(c.ended, id)
}

// uninstall ends what a revoked token installed.
func (c *change) uninstall(id string) {
	c.event(tokenRevoked, uninstalledKey(id), &registryv1.TokenRevoked{Id: id, Reason: "revoked", Installed: true})
	c.commit.Essential, c.ended = true, append(c.ended, id)
}
