package egress_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

func pathsOf(secrets []*egressv1.Secret) (paths []string) {
	for _, s := range secrets {
		paths = append(paths, s.GetPath())
	}
	return paths
}

func TestASecretIsSetReplacedAndDeleted(t *testing.T) {
	f := start(t)
	api := serve(t, sayOK)
	for _, material := range []string{"first-material", "second-material"} {
		f.set(`{"material": %q, "origins": [%q]}`, material, strings.ToUpper(api.URL)+"/")
		f.fetch(get(api.URL, "x", key))
		assert.Equal(t, material, api.last().Header.Get("X"))
	}
	assert.Equal(t, []string{api.URL}, f.secrets()[0].GetOrigins())
	assert.Equal(t, []string{"headers"}, f.secrets()[0].GetPlaces())

	remove := &egressv1.DeleteSecretRequest{Ref: project, Path: "/secrets/key"}
	_, err := f.DeleteSecret(f.ctx(), remove)
	require.NoError(t, err)
	requireRefused(t, f.try(get(api.URL, "x", key)).err, "unknown-secret")
	assert.Empty(t, f.secrets())
	_, err = f.DeleteSecret(f.ctx(), remove)
	requireError(t, err, errs.NotFound)

	events, types := f.events("/secrets/key")
	assert.Equal(t, []string{"secret/set", "secret/set", "secret/deleted"}, types)
	assert.Equal(t, "tok_owner", events[0].GetSource().GetTokenId())
	f.requireNotStored("first-material", "second-material")
}

func TestABadSecretIsToldItsFault(t *testing.T) {
	f := start(t)
	const valid = `"material": "` + marker + `", "origins": ["https://api.test"]`
	for fields, word := range map[string]string{
		valid + `, "path": "stripe"`:                                                                             "/secrets/NAME",
		valid + `, "path": "/secrets/a/../b"`:                                                                    "..",
		valid + `, "path": "/x/itx/secrets/a"`:                                                                   "~/NAME",
		valid + `, "sharedWith": ["agent"]`:                                                                      "id of a context",
		`"material": "", "origins": ["https://api.test"]`:                                                        "empty",
		`"material": 7, "origins": ["https://api.test"]`:                                                         "a string or an object",
		`"material": "m", "origins": ["api.test"]`:                                                               "https://",
		`"material": "m", "origins": ["https://*.api.test"]`:                                                     "not a host",
		`"material": "m", "origins": ["https://api.test/v1"]`:                                                    "has a path",
		valid + `, "refresh": {"tokenUrl": "https://t.test", "clientId": "c"}`:                                   "refreshToken",
		valid + `, "refresh": {"tokenUrl": "https://t.test", "clientId": "c", "clientSecret": "` + marker + `"}`: "not its material",
	} {
		requireError(t, f.trySet("{%s}", fields), errs.BadRequest, word)
	}
	requireError(t, f.trySet(`{"material": %q, "origins": ["https://api.test"]}`, strings.Repeat("m", 70_000)), errs.LimitExceeded)
	assert.Empty(t, f.secrets())
}

func TestConfinedCodeNamesOnlyWhatIsSharedWithIt(t *testing.T) {
	f := start(t)
	api := serve(t, sayOK)
	agent, second, sibling := f.child().confined(), f.child().confined(), f.child().confined()
	f.set(`{"material": %q, "origins": [%q], "sharedWith": [%q, %q]}`, marker, api.URL, agent.ref(), second.ref())

	agent.child().fetch(get(api.URL, "x", key))
	unshared, missing := sibling.try(get(api.URL, "x", key)).err, sibling.try(get(api.URL, "x", `getSecret("/secrets/yek")`)).err
	requireRefused(t, unshared, "unknown-secret")
	assert.Equal(t, strings.ReplaceAll(missing.Error(), "yek", "key"), unshared.Error())
	assert.Equal(t, []string{agent.ref()}, agent.secrets()[0].GetSharedWith())
	assert.Empty(t, sibling.secrets())

	throughAlias := f.envelope()
	throughAlias.Author = sibling.envelope()
	_, err := f.vault.CheckSecrets(t.Context(), &egressv1.CheckSecretsRequest{Namespace: project, Caller: throughAlias, Paths: []string{"/secrets/key"}})
	requireRefused(t, err, "unknown-secret")

	for _, c := range []caller{agent, f.as(auth.Installed(owner, project))} {
		requireError(t, c.trySet(`{"material": "m", "origins": ["https://api.test"]}`), errs.Forbidden, "in person")
		_, err := f.DeleteSecret(c.ctx(), &egressv1.DeleteSecretRequest{Ref: c.ref(), Path: "/secrets/key"})
		requireError(t, err, errs.Forbidden, "in person")
	}
}

func TestAContextsSecretIsTheNearestOne(t *testing.T) {
	f := start(t)
	api := serve(t, sayOK)
	customer, other := f.child(), f.child()
	f.pin(api.URL)
	f.set(`{"path": "~/token", "material": "of-project", "origins": [%q]}`, api.URL)
	customer.set(`{"path": "~/token", "material": "of-customer", "origins": [%q]}`, api.URL)
	sent := func(c caller) string {
		c.fetch(get(api.URL, "x", `getSecret("~/token")`))
		return api.last().Header.Get("X")
	}
	assert.Equal(t, "of-customer", sent(customer.confined().child()))
	assert.Equal(t, "of-project", sent(other.confined()))
	assert.Equal(t, []string{"/secrets/key", "~/token"}, pathsOf(customer.secrets()))

	checked, err := f.vault.CheckSecrets(t.Context(), &egressv1.CheckSecretsRequest{Namespace: project, Caller: customer.confined().envelope(), Paths: []string{"~/token"}})
	require.NoError(t, err)
	assert.Equal(t, []string{customer.secrets()[1].GetAbsolutePath()}, checked.GetResolved())
	byPath := placeholder.Placeholder{Function: placeholder.GetSecret, Path: checked.GetResolved()[0]}.String()
	customer.confined().fetch(get(api.URL, "x", byPath))
	requireRefused(t, other.confined().try(get(api.URL, "x", byPath)).err, "unknown-secret")

	_, err = f.node.Journal.DeleteTree(t.Context(), &streamsv1.DeleteTreeRequest{Namespace: project, Path: customer.at.GetBase()})
	require.NoError(t, err)
	eventually(t, func() bool { return errs.ReasonOf(f.try(get(api.URL, "x", byPath)).err) == "unknown-secret" })
}

func TestSecretsArePaged(t *testing.T) {
	f := start(t)
	var want []string
	var group sync.WaitGroup
	for i := range 600 {
		path := fmt.Sprintf("%s%03d", []string{"/secrets/", "~/"}[i/300], i)
		want = append(want, path)
		group.Go(func() {
			assert.NoError(t, f.trySet(`{"path": %q, "material": "m", "origins": ["https://api.test"]}`, path))
		})
	}
	group.Wait()
	var got []string
	for after := ""; len(got) < len(want); after = got[len(got)-1] {
		page, err := f.ListSecrets(f.ctx(), &egressv1.ListSecretsRequest{Ref: project, After: after, Limit: 280})
		require.NoError(t, err)
		require.Len(t, page.GetSecrets(), min(280, len(want)-len(got)))
		got = append(got, pathsOf(page.GetSecrets())...)
	}
	assert.Equal(t, want, got)
}

func TestUsesAreCountedWithoutTouchingTheStore(t *testing.T) {
	f := start(t)
	api := serve(t, sayOK)
	f.pin(api.URL)
	before := f.node.Store.Commits.Load()
	for range 50 {
		f.fetch(get(api.URL, "x", key, "y", key))
	}
	assert.LessOrEqual(t, f.node.Store.Commits.Load()-before, int64(1))
	assert.EqualValues(t, 50, f.secrets()[0].GetUseCount())
	f.restart()
	f.fetch(get(api.URL, "x", key))
	assert.EqualValues(t, 51, f.secrets()[0].GetUseCount())
	assert.WithinDuration(t, time.Now(), f.secrets()[0].GetLastUsedAt().AsTime(), time.Minute)
}

func TestPinsThatAreChangedInTheStoreOpenNothing(t *testing.T) {
	f := start(t)
	api := serve(t, sayOK)
	f.pin("https://api.test")
	journal, record := processor.Journal{JournalServiceClient: f.node.Journal}, new(egressv1.SecretRecord)
	_, err := journal.ReadRecord(t.Context(), project, "/secrets/key#secret", record)
	require.NoError(t, err)
	record.Secret.Origins = []string{api.URL}
	_, err = journal.Commit(t.Context(), &streamsv1.CommitRequest{Namespace: project, Path: "/secrets/key", Records: []*streamsv1.Record{processor.Record("/secrets/key#secret", record)}})
	require.NoError(t, err)
	f.restart()
	requireError(t, f.try(get(api.URL, "x", key)).err, errs.Internal, "changed in the store")
	assert.Zero(t, api.count())
}

func TestTheMasterKeyIsRotated(t *testing.T) {
	f := start(t)
	api := serve(t, sayOK)
	customer := f.child()
	f.pin(api.URL)
	customer.set(`{"path": "~/token", "material": "of-customer", "origins": [%q]}`, api.URL)
	bootWith := func(current []byte, old ...[]byte) error {
		f.stop()
		f.config.MasterKey, f.config.OldMasterKeys = current, old
		return f.boot()
	}
	works := func() {
		customer.fetch(get(api.URL, "x", key+` getSecret("~/token")`))
		assert.Equal(t, marker+" of-customer", api.last().Header.Get("X"))
	}
	require.ErrorContains(t, bootWith(masterKey(2)), "wrong master key")
	require.NoError(t, bootWith(masterKey(2), masterKey(1)))
	works()

	_, err := f.ResealSecrets(f.ctx(), &egressv1.ResealSecretsRequest{})
	requireError(t, err, errs.Forbidden, "admin")
	for _, want := range []int64{2, 0} {
		done, err := f.ResealSecrets(f.as(&itxv1.Grant{Kind: auth.Admin, Owner: true}).ctx(), &egressv1.ResealSecretsRequest{})
		require.NoError(t, err)
		assert.Equal(t, want, done.GetResealed())
	}
	require.ErrorContains(t, bootWith(masterKey(1)), "wrong master key")
	require.NoError(t, bootWith(masterKey(2)))
	works()
}

func TestAServerStartsWithoutALostKeyOnceItIsToldTo(t *testing.T) {
	f := start(t)
	api := serve(t, sayOK)
	f.pin(api.URL)
	f.stop()
	f.config.MasterKey = masterKey(2)
	_, advice, _ := strings.Cut(f.boot().Error(), "--lost-master-key ")
	f.config.LostMasterKeys = strings.Fields(advice)[:1]
	f.restart()
	requireError(t, f.try(get(api.URL, "x", key)).err, errs.Unavailable, "set the secret again")
	f.config.LostMasterKeys = nil
	f.restart()
	f.pin(api.URL)
	f.fetch(get(api.URL, "x", key))
	assert.Equal(t, marker, api.last().Header.Get("X"))
}
