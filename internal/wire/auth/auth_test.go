package auth_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

func scope(base string, lineage ...string) *itxv1.Scope {
	return &itxv1.Scope{Project: lineage[0], Context: lineage[len(lineage)-1], Base: base, Lineage: lineage}
}

func confinedTo(root *itxv1.Scope) *itxv1.Grant {
	return &itxv1.Grant{Kind: auth.Confined, Projects: []string{root.GetProject()}, Root: root, TokenId: "tok_c"}
}

var (
	project, child, grandchild = scope("/", "p"), scope("/a", "p", "a"), scope("/a/b", "p", "a", "b")

	admin  = &itxv1.Grant{Kind: auth.Admin, Owner: true}
	member = &itxv1.Grant{Kind: auth.Member, Projects: []string{"p", "q"}, Owner: true, TokenId: "tok_m"}
)

func TestWhatAGrantReaches(t *testing.T) {
	scopes := []*itxv1.Scope{scope("/", "global"), scope("/", "r"), project, scope("/c", "p", "c"), child, grandchild}
	for grant, first := range map[*itxv1.Grant]int{admin: 0, member: 2, confinedTo(child): 4, confinedTo(grandchild): 5, nil: 6} {
		for i, s := range scopes {
			assert.Equal(t, i >= first, auth.ReachesContext(grant, s), "%v at %v", grant, s)
		}
	}
	for path, reached := range map[string]bool{"/a": true, "/a/b/x": true, "/ab": false, "/x": false, "/a/itx": false, "/a/itx/b": false} {
		assert.Equal(t, reached, auth.ReachesPath(confinedTo(child), path), path)
		assert.True(t, auth.ReachesPath(member, path))
	}
}

func TestWidth(t *testing.T) {
	widestFirst := []*itxv1.Grant{admin, member, confinedTo(child), confinedTo(grandchild)}
	for i, a := range widestFirst {
		for j, b := range widestFirst {
			assert.Equal(t, i <= j, auth.AtLeastAsWide(a, b))
			assert.Equal(t, i <= j || a == member, auth.Overrules(a, b))
		}
	}
}

func TestWhatIsInstalledHasOneProjectNoOwnerVerbsAndItsTokenAsABasis(t *testing.T) {
	member := &itxv1.Grant{Kind: auth.Member, Projects: []string{"p", "q"}, TokenId: "tok_m", Owner: true, Person: "a@example.com", Groups: []string{"g"}}
	want := &itxv1.Grant{Kind: auth.Member, Projects: []string{"p"}, Person: "a@example.com", Bases: []*itxv1.Basis{{TokenId: "tok_m", Outlives: true}}}
	assert.EqualExportedValues(t, want, auth.Installed(member, "p"))
	assert.EqualExportedValues(t, want, auth.Installed(want, "p"), "what that installs has the same record")
	assert.False(t, auth.Revocable(auth.Installed(&itxv1.Grant{Kind: auth.Admin, Owner: true}, "p")))

	require.NoError(t, auth.RequireOwner(member, "writing a secret"))
	assert.True(t, errs.Is(auth.RequireOwner(want, "writing a secret"), errs.Forbidden))

	confined := auth.ConfinedTo(&itxv1.Scope{Project: "p", Context: "c"})
	confined.TokenId = "tok_c"
	installed := auth.Installed(confined, "p")
	assert.EqualExportedValues(t, &itxv1.Grant{Kind: auth.Confined, Projects: []string{"p"}, Root: confined.GetRoot(), Bases: []*itxv1.Basis{{TokenId: "tok_c"}}}, installed)

	alias := &itxv1.Basis{Context: "c", Path: []string{"orders"}, EntryId: "prv_1"}
	through := auth.Through(want, confined, alias)
	assert.EqualExportedValues(t, []*itxv1.Basis{want.GetBases()[0], {TokenId: "tok_c"}, alias}, auth.Installed(through, "p").GetBases())
	assert.Len(t, auth.Through(want, through, alias).GetBases(), 3)
	assert.Len(t, want.GetBases(), 1)
}

func TestAnEnvelope(t *testing.T) {
	author := &itxv1.Envelope{Grant: confinedTo(child), Origin: child}
	e := &itxv1.Envelope{Grant: member, Origin: project, Author: author, Depth: 2, Trail: []uint32{7}, ExecutionId: "run", Runs: []string{"run"}, Session: "s"}
	e.AgentWaits, e.AgentRun, e.CallKey, e.Asker = true, true, "k", author
	e.Hops, e.Direct = []*itxv1.Hop{{}}, true
	assert.Nil(t, auth.From(t.Context()))
	assert.Same(t, e, auth.From(auth.With(t.Context(), e)))

	fields := 0
	auth.At(e, child).ProtoReflect().Range(func(protoreflect.FieldDescriptor, protoreflect.Value) bool { fields++; return true })
	assert.Equal(t, e.ProtoReflect().Descriptor().Fields().Len()-1, fields, "At must carry every field but one")
	assert.False(t, auth.At(e, child).GetDirect(), "a call that follows from a direct one is not direct")
	assert.Same(t, project, e.GetOrigin())

	assert.JSONEq(t, `{"kind":"confined","tokenId":"tok_c","context":"a","executionId":"run","trail":[7]}`, string(apijson.Marshal(auth.Source(e))),
		"the source is whoever chose the arguments")
	assert.JSONEq(t, `{"kind":"member","tokenId":"tok_m"}`, string(apijson.Marshal(auth.Source(&itxv1.Envelope{Grant: member, Origin: project}))))
}
