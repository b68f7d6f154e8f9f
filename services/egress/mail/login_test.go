package mail

import (
	"encoding/base64"
	"net"
	"net/smtp"
	"net/textproto"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// logIn returns the mechanism and the decoded answers that a server which offers some mechanisms is sent.
func logIn(t *testing.T, offered string, l *login) (heard []string, _ error) {
	ours, theirs := net.Pipe()
	defer func() { _ = ours.Close() }()
	go func() {
		defer func() { _ = theirs.Close() }()
		server := textproto.NewConn(theirs)
		ask := func(prompt string) string {
			_ = server.PrintfLine("%s", prompt)
			line, _ := server.ReadLine()
			return line
		}
		ask("220 ready")
		words := strings.Fields(ask("250-hello\r\n250 AUTH " + offered))
		if len(words) < 2 {
			return
		}
		if words[1] == "LOGIN" {
			words = append(words, ask("334 VXNlcm5hbWU6"), ask("334 UGFzc3dvcmQ6"))
		}
		heard = words[1:2:2]
		for _, word := range words[2:] {
			decoded, _ := base64.StdEncoding.DecodeString(word)
			heard = append(heard, string(decoded))
		}
		_ = server.PrintfLine("235 welcome")
	}()
	client, err := smtp.NewClient(ours, "localhost")
	require.NoError(t, err)
	err = client.Auth(l)
	return heard, err
}

func TestALoginUsesWhatTheServerOffers(t *testing.T) {
	for _, c := range []struct {
		offered string
		oauth   bool
		want    []string
	}{
		{"LOGIN PLAIN XOAUTH2", false, []string{"PLAIN", "\x00desk\x00key"}},
		{"LOGIN XOAUTH2", false, []string{"LOGIN", "desk", "key"}},
		{"LOGIN XOAUTH2", true, []string{"XOAUTH2", "user=desk\x01auth=Bearer key\x01\x01"}},
	} {
		heard, err := logIn(t, c.offered, &login{username: "desk", password: "key", oauth: c.oauth})
		require.NoError(t, err)
		assert.Equal(t, c.want, heard)
	}
	_, err := logIn(t, "NTLM", &login{})
	assert.ErrorContains(t, err, "NTLM")
}
