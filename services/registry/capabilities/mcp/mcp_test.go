package mcp

import (
	"testing"

	"github.com/stretchr/testify/assert"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/wire/value"
)

func TestAMountKeepsTheClientSecretOnlyIfItIsAPath(t *testing.T) {
	t.Parallel()
	for secret, kept := range map[string]bool{
		"/secrets/client": true, "~/client": true, "/itx/secrets/client": true, "/contexts/ctx_1/itx/secrets/client": true,
		"hunter2": false, "/hunter2": false, "hunter2/itx/secrets/x": false, "~/hunter#2": false,
	} {
		want := map[string]string{"clientId": "id"}
		if kept {
			want["clientSecret"] = secret
		}
		var got map[string]any
		assert.NoError(t, value.Of(withoutKeys(&egressv1.OAuthClient{ClientId: "id", ClientSecret: secret, PrivateKey: "key"})).Decode(&got))
		for _, field := range []string{"clientId", "clientSecret", "privateKey"} {
			text, _ := got[field].(string)
			assert.Equal(t, want[field], text, "%s, for the secret %q", field, secret)
		}
	}
}
