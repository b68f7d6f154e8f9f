package mail

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/address"
	"github.com/itx/itx/services/egress/exchange"
	"github.com/itx/itx/services/egress/outbound"
	"github.com/itx/itx/services/egress/rules"
	"github.com/itx/itx/services/egress/seal"
	"github.com/itx/itx/services/egress/secrets"
	"github.com/itx/itx/services/streams/streamstest"
)

const (
	project = "prj_aaaaaaaaaaaaaaaa"
	marker  = "sk_live_M4rk3r/+9zQ"
)

var owner = &itxv1.Envelope{
	Grant:  &itxv1.Grant{Kind: auth.Member, Projects: []string{project}, TokenId: "tok_owner", Owner: true},
	Origin: &itxv1.Scope{Project: project, Context: project, Base: "/", Lineage: []string{project}, Slug: "test"},
}

// serve starts an SMTP server with no TLS, which answers RCPT with a line. It sends each session's transcript.
func serve(t *testing.T, toRcpt string) (host string, transcript <-chan string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, listener.Close()) })
	done := make(chan string, 1)
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		replies := map[string]string{"EHLO": "250 hello", "AUTH": "235 ok", "MAIL": "250 ok", "RCPT": toRcpt, "DATA": "354 go on", ".": "250 ok", "QUIT": "221 bye"}
		var heard strings.Builder
		_, _ = io.WriteString(conn, "220 ready\r\n")
		for lines := bufio.NewScanner(io.TeeReader(conn, &heard)); lines.Scan(); {
			if command, _, _ := strings.Cut(lines.Text(), " "); replies[command] != "" {
				_, _ = io.WriteString(conn, replies[command]+"\r\n")
			}
		}
		_ = conn.Close()
		done <- heard.String()
	}()
	return listener.Addr().String(), done
}

func TestSend(t *testing.T) {
	node := streamstest.Start(t)
	shards, journal := node.Holder("egress"), processor.Journal{JournalServiceClient: node.Journal}
	require.NoError(t, shards.Start(t.Context()))
	t.Cleanup(func() { assert.NoError(t, shards.Close(context.Background())) })
	keys, err := seal.NewKeys(make([]byte, 32))
	require.NoError(t, err)
	vault := secrets.NewStore(t.Context(), journal, keys, nil, slog.New(slog.DiscardHandler))
	defer vault.SaveUsage(t.Context())
	projects := exchange.NewProjects(shards, journal, vault, outbound.NewNetwork([]address.Allowance{{Range: netip.MustParsePrefix("127.0.0.1/32")}}, nil))
	p, err := projects.Get(t.Context(), project)
	require.NoError(t, err)

	for name, c := range map[string]struct {
		toRcpt, verdict, pinnedTo string
		code                      errs.Code
		reason                    errs.Reason
	}{
		"delivered":         {toRcpt: "250 ok"},
		"refused for now":   {toRcpt: "450 " + marker, code: errs.Unavailable, reason: errs.NotSent},
		"refused for good":  {toRcpt: "550 " + marker, code: errs.CapabilityError},
		"denied by a rule":  {verdict: rules.Deny, code: errs.Forbidden, reason: rules.Denied},
		"held by a rule":    {verdict: rules.Hold, code: errs.Forbidden, reason: rules.Denied},
		"pinned to another": {pinnedTo: "mail.test", code: errs.Forbidden, reason: "origin-not-pinned"},
	} {
		t.Run(name, func(t *testing.T) {
			host, transcript := serve(t, c.toRcpt)
			_, err := p.Secrets.Set(t.Context(), owner, &egressv1.SetSecretRequest{Path: "/secrets/smtp", Material: strconv.Quote(marker), Origins: []string{"https://" + cmp.Or(c.pinnedTo, host)}})
			require.NoError(t, err)
			require.NoError(t, p.Rules.Replace(t.Context(), owner, &egressv1.SetRulesRequest{Rules: []*egressv1.Rule{{Key: "all", Verdict: cmp.Or(c.verdict, "allow")}}}))

			err = Send(t.Context(), projects, owner, &egressv1.SendMailRequest{
				Url: "smtp://" + host, Username: "ann", Password: "/secrets/smtp", From: "ann@mail.test", To: "bob@mail.test", Message: []byte("hello, Bob"),
			})
			if c.code == "" {
				require.NoError(t, err)
				heard := <-transcript
				assert.Contains(t, heard, base64.StdEncoding.EncodeToString([]byte("\x00ann\x00"+marker)))
				assert.Contains(t, heard, "hello, Bob")
				return
			}
			require.Error(t, err)
			assert.Equal(t, c.code, errs.From(err).Code)
			assert.Equal(t, c.reason, errs.ReasonOf(err))
			assert.NotContains(t, err.Error(), marker)
		})
	}
}
