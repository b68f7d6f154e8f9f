// Package login signs the command line in to a server, as an OAuth client on the person's own machine (RFC 8252),
// and keeps the token.
package login

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"

	"github.com/itx/itx/gateway/oauth"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/weborigin"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// patience is how long a person may take in their browser.
const patience = 15 * time.Minute

// A Server is one that can be signed in to.
type Server struct {
	// URL is its origin.
	URL    string
	client *http.Client
}

// At returns the server at an address. config is nil for the default.
func At(address string, config *tls.Config) (*Server, error) {
	origin, ok := weborigin.Parse(address)
	if !ok {
		return nil, errors.New("give the server's URL, such as https://itx.example.com, or set ITX_URL to it")
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config}
	return &Server{origin.String(), &http.Client{Transport: transport, Timeout: 30 * time.Second}}, nil
}

// call makes a request, with a body if it is a POST, and returns the body of a reply that is no error.
func (s *Server) call(ctx context.Context, method, path, body string, header http.Header) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close() //nolint:errcheck // It is only read.
	text, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = errs.Parse(string(text)).Prefixf("%s answered %s", s.URL+path, response.Status)
	}
	return text, err
}

// SignIn has a person consent in their browser, at the link that it passes to show.
func (s *Server) SignIn(ctx context.Context, show func(link string)) (c Credential, _ error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return c, err
	}
	defer listener.Close() //nolint:errcheck // It may have been closed.
	host, _ := os.Hostname()
	config := oauth2.Config{
		Endpoint:    oauth2.Endpoint{AuthURL: s.URL + oauth.AuthorizePath, TokenURL: s.URL + oauth.TokenPath, AuthStyle: oauth2.AuthStyleInParams},
		RedirectURL: "http://" + listener.Addr().String() + "/", Scopes: []string{oauth.LoginScope},
	}
	metadata := value.Of(map[string]any{"client_name": "itx login on " + cmp.Or(host, "a computer"), "redirect_uris": []string{config.RedirectURL}})
	text, err := s.call(ctx, http.MethodPost, oauth.RegisterPath, string(metadata), http.Header{"Content-Type": {"application/json"}})
	var registered struct {
		ID string `json:"client_id"`
	}
	if err = cmp.Or(err, json.Unmarshal(text, &registered)); err != nil {
		return c, err
	}
	config.ClientID = registered.ID
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	show(config.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier)))
	code, err := awaitCode(ctx, listener, state)
	if err != nil {
		return c, err
	}
	token, err := config.Exchange(context.WithValue(ctx, oauth2.HTTPClient, s.client), code, oauth2.VerifierOption(verifier))
	if err != nil {
		return c, err
	}
	return Credential{Token: token.AccessToken, ClientID: config.ClientID}, nil
}

// awaitCode serves the redirect URI until the browser comes back with a state.
func awaitCode(ctx context.Context, listener net.Listener, state string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("no one signed in within %v", patience))
	defer cancel()
	codes := make(chan string, 1)
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("state") != state {
			http.NotFound(w, r)
			return
		}
		const done = "You can close this page, and go back to the terminal.\n"
		w.Header().Set("Content-Length", strconv.Itoa(len(done)))
		_, _ = io.WriteString(w, done) // The code counts even if the browser has gone.
		_ = http.NewResponseController(w).Flush()
		select {
		case codes <- r.FormValue("code"):
		default:
		}
	})}
	go server.Serve(listener) //nolint:errcheck // It ends with Close.
	defer server.Close()      //nolint:errcheck // It has answered.
	select {
	case <-ctx.Done():
		return "", context.Cause(ctx)
	case code := <-codes:
		if code == "" {
			return "", errors.New("the sign-in was refused in the browser")
		}
		return code, nil
	}
}

// OpenBrowser tries to show a link in $BROWSER, or else in the system's browser.
func OpenBrowser(ctx context.Context, link string) {
	opener := cmp.Or(os.Getenv("BROWSER"), map[string]string{"darwin": "open"}[runtime.GOOS], "xdg-open")
	go exec.CommandContext(context.WithoutCancel(ctx), opener, link).Run() //nolint:errcheck,gosec // It is the user's own, and the link has been printed.
}

// Keep saves a credential in place of any other, if the server takes it. It returns whom it stands for.
func (s *Server) Keep(ctx context.Context, c Credential) (*registryv1.GetCallerResponse, error) {
	text, err := s.call(ctx, http.MethodGet, "/v1/caller", "", http.Header{"Authorization": {"Bearer " + c.Token}})
	caller := new(registryv1.GetCallerResponse)
	if err = cmp.Or(err, apijson.Codec{SkipUnknown: true}.Unmarshal(text, caller)); err != nil {
		return nil, err
	}
	return caller, save(s.URL, c)
}

// SignOut ends the token that SignIn got, and forgets it. A token that was pasted is only forgotten.
func (s *Server) SignOut(ctx context.Context) error {
	c, err := Saved(s.URL)
	if err != nil || c.Token == "" {
		return cmp.Or(err, fmt.Errorf("you are not signed in to %s", s.URL))
	}
	if c.ClientID != "" {
		form := url.Values{"token": {c.Token}, "client_id": {c.ClientID}}
		if _, err = s.call(ctx, http.MethodPost, oauth.RevokePath, form.Encode(), http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}); err != nil {
			err = fmt.Errorf("the token is forgotten here, but the server could not be told to end it: %w", err)
		}
	}
	path, _ := fileOf(s.URL) // It was just read.
	return errors.Join(err, os.Remove(path))
}
