package conversation

import (
	"cmp"
	"context"
	"slices"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/admission"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/attachment"
)

const (
	// maxOpen bounds the requests that one token has open, so that one user cannot take a project's share.
	maxOpen = 32
	// recheckEvery bounds how long a request goes on after its token is revoked or expires.
	recheckEvery = 2 * time.Second
)

var errEnded error = errs.Forbidden.Errorf("this conversation has ended").Because(errs.Revoked)

// visits admits the requests of chat tokens.
type visits struct {
	agents      *agent.Set
	keyring     registryv1.KeyringServiceClient
	transcripts cache
	byProject   *admission.Limiter
	byToken     fair.Gate
}

func newVisits(agents *agent.Set, keyring registryv1.KeyringServiceClient, transcripts cache) *visits {
	return &visits{agents: agents, keyring: keyring, transcripts: transcripts, byProject: admission.NewLimiter(0), byToken: fair.Gate{Total: 1 << 20, PerKey: maxOpen}}
}

// A visit is one request of a chat token's, which has been admitted.
type visit struct {
	// token is the token's id.
	token        string
	agent        *agent.Agent
	transcripts  cache
	conversation *conversation
}

// run calls serve under the grant of a caller's token, and cancels it if the token ends. With sends, the request
// counts against the token's rate. The error is one that an end user may see.
func (s *visits) run(ctx context.Context, caller *agentsv1.ChatCaller, sends bool, serve func(context.Context, visit) error) error {
	admit := func(ctx context.Context, sends bool) (*registryv1.AdmitChatResponse, error) {
		return s.keyring.AdmitChat(ctx, &registryv1.AdmitChatRequest{Token: caller.GetToken(), Origin: caller.GetOrigin(), Sends: sends})
	}
	admitted, err := admit(ctx, sends)
	if err != nil {
		return err
	}
	grant := admitted.GetGrant()
	if !s.byToken.TryEnter(grant.GetTokenId(), 1) {
		return errs.LimitExceeded.Errorf("the token has %d requests open, which is the limit; close some of its pages", maxOpen)
	}
	defer s.byToken.Leave(grant.GetTokenId(), 1)

	watched, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for wait.For(watched, recheckEvery) == nil {
			if _, err := admit(watched, false); errs.Is(err, errs.Unauthenticated) {
				cancel(err)
			}
		}
	}()
	err = s.byProject.Run(watched, grant, true, func() error {
		v, err := s.open(watched, grant)
		if err != nil {
			return err
		}
		return serve(auth.With(watched, &itxv1.Envelope{Grant: grant, Origin: grant.GetRoot()}), v)
	})
	switch cause := context.Cause(watched); {
	case err != nil && errs.Is(cause, errs.Unauthenticated):
		return cause
	case errs.ReasonOf(err) == errs.Revoked:
		return errEnded
	case errs.NoRoom(err): // Its own text names the project's streams.
		return errs.From(err).Code.Errorf("there is no room to store the message; try again later").Because(errs.ReasonOf(err))
	}
	return err
}

func (s *visits) open(ctx context.Context, grant *itxv1.Grant) (visit, error) {
	a, err := s.agents.Load(ctx, grant.GetRoot().GetProject(), grant.GetAgent())
	if err != nil {
		return visit{}, err
	}
	if a.Scope().GetContext() != grant.GetRoot().GetContext() {
		return visit{}, cmp.Or(a.Tenure().Check(), errEnded)
	}
	c, err := s.transcripts.get(ctx, a)
	return visit{token: grant.GetTokenId(), agent: a, transcripts: s.transcripts, conversation: c}, err
}

// read calls look with the conversation, once it has the event at an offset. look must not block.
func (v visit) read(ctx context.Context, offset int64, look func(*conversation) error) error {
	v.conversation.mu.Lock()
	defer v.conversation.mu.Unlock()
	if err := cmp.Or(v.transcripts.catchUp(ctx, v.agent, v.conversation, offset), v.agent.Tenure().Check()); err != nil {
		return err
	}
	return look(v.conversation)
}

// file returns a file that the user sent. Those that scripts returned are stored beside them, so only the
// transcript can say which an id is.
func (v visit) file(ctx context.Context, id string) (*agentsv1.Attachment, error) {
	var ref *agentsv1.AttachmentRef
	err := v.agent.Observe(ctx, false, func(offset int64) (bool, error) {
		return true, v.read(ctx, offset, func(c *conversation) error {
			if ref = c.file(id); ref == nil {
				return errs.NotFound.Errorf("the conversation has no file with the id %.128q", id)
			}
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	data, _, err := v.agent.Attachment(ctx, id)
	return &agentsv1.Attachment{Name: ref.GetName(), MediaType: ref.GetMediaType(), Data: data}, err
}

// withFiles adds the user's files with some ids to a message's attachments. It reads no more once those are too many.
func (v visit) withFiles(ctx context.Context, attachments []*agentsv1.Attachment, ids []string) ([]*agentsv1.Attachment, error) {
	for _, id := range ids {
		file, err := v.file(ctx, id)
		if err == nil {
			attachments, err = attachment.Check(append(slices.Clip(attachments), file))
		}
		if err != nil {
			return nil, err
		}
	}
	return attachments, nil
}

// finished notes that the token needs no more of a reply, or for nil of any.
func (v visit) finished(reply *message) {
	v.conversation.mu.Lock()
	defer v.conversation.mu.Unlock()
	if reply == nil || v.conversation.unfinished[v.token] == reply {
		v.conversation.setUnfinished(v.token, nil)
	}
}
