package secrets

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/egresstest"
)

func pathsOf(secrets []*egressv1.Secret) (paths []string) {
	for _, s := range secrets {
		paths = append(paths, s.GetPath())
	}
	return paths
}

func TestASecretIsSetReplacedAndDeleted(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		for _, material := range []string{"first-material", "second-material"} {
			f.set(owner, `"material": %q, "origins": ["HTTPS://API.TEST:443/"]`, material)
			assert.Equal(t, material, f.text(owner, "/secrets/key"))
		}
		assert.Equal(t, []string{api}, f.list(owner)[0].GetOrigins())
		assert.Equal(t, []string{"headers"}, f.list(owner)[0].GetPlaces())

		require.NoError(t, f.Delete(t.Context(), owner, "/secrets/key"))
		egresstest.RequireRefused(t, f.refusal(owner, "/secrets/key"), "unknown-secret")
		assert.Empty(t, f.list(owner))
		egresstest.RequireError(t, f.Delete(t.Context(), owner, "/secrets/key"), errs.NotFound)

		events, types := f.events("/secrets/key")
		assert.Equal(t, []string{"secret/set", "secret/set", "secret/deleted"}, types)
		assert.Equal(t, "tok_owner", events[0].GetSource().GetTokenId())
		f.requireNotStored("first-material", "second-material")
	})
}

func TestABadSecretIsToldItsFault(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		const valid = `"material": "` + marker + `"`
		for fields, word := range map[string]string{
			valid + `, "path": "stripe"`:                                           "/secrets/NAME",
			valid + `, "path": "/secrets/a/../b"`:                                  "..",
			valid + `, "path": "/x/itx/secrets/a"`:                                 "~/NAME",
			valid + `, "sharedWith": ["agent"]`:                                    "id of a context",
			`"material": ""`:                                                       "empty",
			`"material": 7`:                                                        "a string or an object",
			`"material": "m", "origins": ["api.test"]`:                             "https://",
			`"material": "m", "origins": ["https://*.api.test"]`:                   "not a host",
			`"material": "m", "origins": ["https://api.test/v1"]`:                  "has a path",
			valid + `, "refresh": {"tokenUrl": "https://t.test", "clientId": "c"}`: "refreshToken",
			valid + `, "refresh": {"tokenUrl": "https://t.test", "clientId": "c", "clientSecret": "` + marker + `"}`: "not its material",
		} {
			egresstest.RequireError(t, f.trySet(owner, "%s", fields), errs.BadRequest, word)
		}
		egresstest.RequireError(t, f.trySet(owner, `"material": %q`, strings.Repeat("m", 70_000)), errs.LimitExceeded)
		assert.Empty(t, f.list(owner))
	})
}

func TestConfinedCodeUsesOnlyWhatIsSharedWithIt(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		agent, second, sibling := confined(child(owner)), confined(child(owner)), confined(child(owner))
		f.set(owner, `"material": %q, "sharedWith": [%q, %q]`, marker, agent.GetOrigin().GetContext(), second.GetOrigin().GetContext())

		assert.Equal(t, marker, f.text(child(agent), "/secrets/key"))
		unshared, missing := f.refusal(sibling, "/secrets/key"), f.refusal(sibling, "/secrets/yek")
		egresstest.RequireRefused(t, unshared, "unknown-secret")
		assert.Equal(t, strings.ReplaceAll(missing.Error(), "yek", "key"), unshared.Error())
		assert.Equal(t, []string{agent.GetOrigin().GetContext()}, f.list(agent)[0].GetSharedWith())
		assert.Empty(t, f.list(sibling))

		throughAlias := &itxv1.Envelope{Grant: owner.GetGrant(), Origin: owner.GetOrigin(), Author: sibling}
		egresstest.RequireRefused(t, f.refusal(throughAlias, "/secrets/key"), "unknown-secret")
	})
}

func TestAContextsSecretIsTheNearestOneAndGoesWithIt(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		customer, other := child(owner), child(owner)
		f.set(owner, `"material": "m"`)
		f.set(owner, `"path": "~/token", "material": "of-project", "sharedWith": ["`+project+`"]`)
		f.set(customer, `"path": "~/token", "material": "of-customer"`)
		egresstest.RequireRefused(t, f.refusal(confined(customer), "~/token"), "unknown-secret")
		f.set(customer, `"path": "~/token", "material": "of-customer", "sharedWith": ["`+customer.GetOrigin().GetContext()+`"]`)
		assert.Equal(t, "of-customer", f.text(child(confined(customer)), "~/token"))
		assert.Equal(t, "of-project", f.text(confined(other), "~/token"))
		assert.Equal(t, []string{"/secrets/key", "~/token"}, pathsOf(f.list(customer)))

		path := f.list(customer)[1].GetAbsolutePath()
		assert.Equal(t, "of-customer", f.text(confined(customer), path))
		egresstest.RequireRefused(t, f.refusal(confined(other), path), "unknown-secret")

		_, err := f.node.Journal.DeleteTree(t.Context(), &streamsv1.DeleteTreeRequest{Namespace: project, Path: customer.GetOrigin().GetBase()})
		require.NoError(t, err)
		time.Sleep(contextSecretTTL)
		egresstest.RequireRefused(t, f.refusal(owner, path), "unknown-secret")
	})
}

func TestSecretsArePaged(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		var want []string
		var group sync.WaitGroup
		for i := range 600 {
			path := fmt.Sprintf("%s%03d", []string{"/secrets/", "~/"}[i/300], i)
			want = append(want, path)
			group.Go(func() {
				assert.NoError(t, f.trySet(owner, `"path": %q, "material": "m"`, path))
			})
		}
		group.Wait()
		var got []string
		for after := ""; len(got) < len(want); after = got[len(got)-1] {
			page, err := f.List(t.Context(), owner, &egressv1.ListSecretsRequest{After: after, Limit: 280})
			require.NoError(t, err)
			require.Len(t, page, min(280, len(want)-len(got)))
			got = append(got, pathsOf(page)...)
		}
		assert.Equal(t, want, got)
	})
}

func TestUsesAreCountedInMemoryAndSavedLater(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.set(owner, `"material": "m"`)
		before := f.node.Store.Commits.Load()
		for range 50 {
			f.resolve("/secrets/key").CountUse()
		}
		assert.Equal(t, before, f.node.Store.Commits.Load())
		assert.EqualValues(t, 50, f.list(owner)[0].GetUseCount())

		time.Sleep(saveUsageAfter)
		synctest.Wait()
		f.restart(1)
		f.resolve("/secrets/key").CountUse()
		assert.EqualValues(t, 51, f.list(owner)[0].GetUseCount())
		assert.Equal(t, time.Now().UnixMilli(), f.list(owner)[0].GetLastUsedAt().AsTime().UnixMilli())

		require.NoError(t, f.Delete(t.Context(), owner, "/secrets/key"))
		f.set(owner, `"material": "m"`)
		assert.Zero(t, f.list(owner)[0].GetUseCount())
	})
}

func TestPinsThatAreChangedInTheStoreOpenNothing(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.set(owner, `"material": "m", "origins": ["https://other.test"]`)
		record := proto.CloneOf(f.resolve("/secrets/key").record)
		record.Secret.Origins = []string{api}
		_, err := f.node.Journal.Commit(t.Context(), &streamsv1.CommitRequest{Namespace: project, Path: "/secrets/key", Records: []*streamsv1.Record{processor.Record("/secrets/key#secret", record)}})
		require.NoError(t, err)
		f.restart(1)
		egresstest.RequireError(t, f.refusal(owner, "/secrets/key"), errs.Internal, "changed in the store")
	})
}

func TestTheMasterKeyIsRotated(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		customer := child(owner)
		f.set(owner, `"material": %q`, marker)
		f.set(customer, `"path": "~/token", "material": "of-customer"`)
		startWith := func(current byte, old ...byte) error {
			f.restart(current, old...)
			if err := f.store.JoinKeyring(t.Context(), nil); err != nil {
				return err
			}
			assert.Equal(t, []string{marker, "of-customer"}, []string{f.text(customer, "/secrets/key"), f.text(customer, "~/token")})
			return nil
		}
		require.NoError(t, startWith(1))
		require.ErrorContains(t, startWith(2), "wrong master key")
		require.NoError(t, startWith(2, 1))
		for _, want := range []int64{2, 0} {
			done, err := f.store.ResealAll(t.Context(), f)
			require.NoError(t, err)
			assert.Equal(t, want, done.GetResealed())
		}
		require.ErrorContains(t, startWith(1), "wrong master key")
		require.NoError(t, startWith(2))
	})
}

func TestOtherEventsInTheKeyringsStreamDoNotEmptyIt(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		require.NoError(t, f.store.JoinKeyring(t.Context(), nil))
		notice := &streamsv1.EventInput{Type: processor.TypePrefix + "stream/subscription-configured", Payload: `{"key": "audit"}`}
		_, err := f.node.Journal.Commit(t.Context(), &streamsv1.CommitRequest{Namespace: "global", Path: "/itx/keyring", Events: []*streamsv1.EventInput{notice}})
		require.NoError(t, err)
		f.restart(2)
		require.ErrorContains(t, f.store.JoinKeyring(t.Context(), nil), "wrong master key")
	})
}

func TestAnIncomingRequestIsVerified(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.set(owner, `"material": "key"`)
		sign := func(text string) []byte {
			mac := hmac.New(sha256.New, []byte("key"))
			mac.Write([]byte(text))
			return mac.Sum(nil)
		}
		for scheme, proof := range map[string]string{
			"token": "key", "hmac": hex.EncodeToString(sign("body")), "webhook": "v1," + base64.StdEncoding.EncodeToString(sign("id.17.body")),
		} {
			verify := func(path string, proofs ...string) bool {
				valid, err := f.Verify(t.Context(), &egressv1.VerifyRequest{
					Secret: path, Scheme: scheme, Proofs: proofs, Body: []byte("body"),
					Headers: []*egressv1.Header{{Name: "webhook-id", Value: "id"}, {Name: "webhook-timestamp", Value: "17"}},
				})
				require.NoError(t, err)
				return valid.GetValid()
			}
			assert.True(t, verify("/secrets/key", "wrong", proof), scheme)
			assert.False(t, verify("/secrets/key", "", proof+"x"), scheme)
			assert.False(t, verify("/secrets/none", "", proof), scheme)
		}
	})
}
