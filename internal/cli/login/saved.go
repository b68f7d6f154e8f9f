package login

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"

	"github.com/itx/itx/internal/names/weborigin"
	"github.com/itx/itx/internal/text/textfile"
	"github.com/itx/itx/internal/wire/value"
)

// A Credential is what is kept of a sign-in.
type Credential struct {
	Token string `json:"token"`
	// ClientID is that of the OAuth client that got the token. A token that was pasted has none.
	ClientID string `json:"clientId,omitzero"`
}

// fileOf returns the file that has the sign-in to an origin.
func fileOf(origin string) (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "itx", "logins", url.QueryEscape(origin)+".json"), err
}

// Saved returns the sign-in to the server at an address. It has no token if there is none.
func Saved(address string) (c Credential, _ error) {
	origin, ok := weborigin.Parse(address)
	if !ok {
		return c, nil
	}
	path, err := fileOf(origin.String())
	if err != nil {
		return c, nil //nolint:nilerr // With no home, nothing can have been saved.
	}
	text, err := textfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	if err == nil {
		err = json.Unmarshal([]byte(text), &c)
	}
	if err != nil {
		return c, fmt.Errorf("%s cannot be read; `itx login` replaces it: %w", path, err)
	}
	return c, nil
}

// save replaces the sign-in to an origin.
func save(origin string, c Credential) error {
	path, err := fileOf(origin)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", []byte(value.Of(c)), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
