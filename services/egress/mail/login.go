package mail

import (
	"net/smtp"
	"slices"
	"strings"

	"github.com/itx/itx/internal/wire/errs"
)

// A login is an [smtp.Auth] that uses a mechanism which the server offers. [deliver] has checked the connection.
type login struct {
	username, password string
	// oauth says that the password is an access token.
	oauth bool
	// answers are what is left to send, one for each challenge.
	answers []string
}

func (l *login) Start(server *smtp.ServerInfo) (mechanism string, first []byte, _ error) {
	offers := func(name string) bool {
		return slices.ContainsFunc(server.Auth, func(offered string) bool { return strings.EqualFold(offered, name) })
	}
	switch {
	case offers("XOAUTH2") && (l.oauth || !offers("PLAIN") && !offers("LOGIN")):
		l.answers = []string{""} // A refusal comes as a challenge, and its status follows an empty answer.
		return "XOAUTH2", []byte("user=" + l.username + "\x01auth=Bearer " + l.password + "\x01\x01"), nil
	case offers("PLAIN") || len(server.Auth) == 0:
		return "PLAIN", []byte("\x00" + l.username + "\x00" + l.password), nil
	case offers("LOGIN"):
		l.answers = []string{l.username, l.password}
		return "LOGIN", nil, nil
	}
	return "", nil, errs.Forbidden.Errorf("the server offers the logins %.200q, and itx has PLAIN, LOGIN and XOAUTH2", server.Auth)
}

func (l *login) Next(_ []byte, more bool) ([]byte, error) {
	if !more {
		return nil, nil
	}
	if len(l.answers) == 0 {
		return nil, errs.Forbidden.Errorf("the server asked for more than a login has")
	}
	answer := l.answers[0]
	l.answers = l.answers[1:]
	return []byte(answer), nil
}
