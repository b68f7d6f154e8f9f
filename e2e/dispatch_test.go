package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/client"
	"github.com/itx/itx/services/registry/dispatch/dispatchtest"
)

// The registry's own tests run thousands of seeds in memory. These few show that the binary is wired to the same rules.
func TestDispatchAgreesWithAModel(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		outcomes := dispatchtest.Outcomes{}
		for seed := range uint64(2) {
			system := &sdkSystem{t: t}
			system.add(p.Deployment.NewProject(t).Caller)
			dispatchtest.Run(t, seed, system, outcomes)
		}
		outcomes.Require(t)
	})
}

// An sdkSystem drives a project through the Go SDK, with one client for each context's token.
type sdkSystem struct {
	t       *testing.T
	callers []Caller
	clients []*client.Client
}

func (s *sdkSystem) add(caller Caller) {
	sdk := client.New(caller.Via(len(s.callers)).Conn())
	s.t.Cleanup(func() { assert.NoError(s.t, sdk.Close()) })
	s.callers, s.clients = append(s.callers, caller), append(s.clients, sdk)
}

func (s *sdkSystem) handle(h dispatchtest.Handle) client.Handle {
	return s.clients[h.Grant].Context(s.callers[h.Context].Ref)
}

func (s *sdkSystem) Extend(parent dispatchtest.Handle, allow [][]string) (err error) {
	var child client.Handle
	if allow != nil {
		child, err = s.handle(parent).Narrow(bounded(s.t), client.Child{}, allow...)
	} else {
		child, err = s.handle(parent).Extend(bounded(s.t), client.Child{})
	}
	if err == nil {
		s.add(s.callers[0].NewToken(s.t, Object{"context": child.Ref()}))
	}
	return err
}

func (s *sdkSystem) Provide(on dispatchtest.Handle, path []string, name string) error {
	return s.provide(on, path, name)
}

func (s *sdkSystem) Mount(on dispatchtest.Handle, path []string, name string, _ bool) error {
	return s.provide(on, path, name, client.WithMembers(client.Member{Name: dispatchtest.ReadMember}, client.Member{Name: dispatchtest.WriteMember}))
}

func (s *sdkSystem) provide(on dispatchtest.Handle, path []string, name string, options ...client.ProvideOption) error {
	_, err := s.handle(on).Provide(bounded(s.t), strings.Join(path, "."), func(_ context.Context, call client.Invocation) (any, error) {
		return fmt.Sprint(name, call.Path), nil
	}, options...)
	return err
}

func (s *sdkSystem) Alias(on dispatchtest.Handle, path []string, target int, prefix []string) error {
	aliased := s.handle(dispatchtest.Handle{Context: target, Grant: on.Grant}).At(prefix...)
	_, err := s.handle(on).Invoke(bounded(s.t), "provideCapability", Object{"path": path, "capability": aliased})
	return err
}

func (s *sdkSystem) Revoke(on dispatchtest.Handle, path []string) error {
	return s.handle(on).Revoke(bounded(s.t), strings.Join(path, "."))
}

func (s *sdkSystem) Gate(on dispatchtest.Handle, g dispatchtest.Gate) (string, error) {
	gate := client.Gate{Path: g.Path, Hold: g.Hold, Condition: g.Condition, Timeout: time.Millisecond, BeforeProvided: true, PerChild: g.PerChild}
	if g.Max > 0 {
		gate.Limit = &client.Limit{Max: float64(g.Max), Sum: "args[0].limit", Window: time.Hour}
	}
	return s.handle(on).Gate(bounded(s.t), gate)
}

func (s *sdkSystem) Lift(on dispatchtest.Handle, id string) error {
	return s.handle(on).LiftGuard(bounded(s.t), id)
}

func (s *sdkSystem) Call(on dispatchtest.Handle, path []string, argument any) (string, error) {
	result, err := client.Call[any](bounded(s.t), s.handle(on).At(path...), argument)
	if _, isList := result.([]any); isList {
		result = dispatchtest.Default
	}
	return fmt.Sprint(result), err
}
