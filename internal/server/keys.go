package server

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"unicode"

	"github.com/itx/itx/internal/server/datadir"
	"github.com/itx/itx/internal/text/textfile"
)

// A Key comes from a variable, from the file that the variable's name with "_FILE" gives, or from a file
// of the data folder. No error quotes one.
type Key struct{ Variable, File string }

// The keys.
var (
	AdminToken    = Key{"ITX_ADMIN_TOKEN", "admin.token"}
	masterKey     = Key{"ITX_MASTER_KEY", "master.key"}
	oldMasterKeys = Key{"ITX_OLD_MASTER_KEYS", "old-master.keys"}
	clusterToken  = Key{Variable: "ITX_CLUSTER_TOKEN"}
)

const masterKeyBytes = 32

// Read returns the key, or "" if there is none. The folder may be "".
func (k Key) Read(dir datadir.Dir) (string, error) {
	text, path := strings.TrimSpace(os.Getenv(k.Variable)), os.Getenv(k.Variable+"_FILE")
	switch {
	case text != "" && path != "":
		return "", fmt.Errorf("both %s and %[1]s_FILE are set; unset one", k.Variable)
	case path != "":
		text, err := textfile.Read(path)
		if err != nil {
			return "", fmt.Errorf("%s_FILE: %w", k.Variable, err)
		}
		return strings.TrimSpace(text), nil
	case text != "" || dir == "" || k.File == "":
		return text, nil
	}
	text, err := textfile.Read(dir.Path(k.File))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(text), err
}

// keys are those that a process's services need. It reads no others.
type keys struct {
	admin, cluster string
	master         []byte
	oldMasters     [][]byte
}

func readKeys(c *Config) (k keys, err error) {
	var dir datadir.Dir
	if c.Data != nil {
		dir = c.Data.Dir
	} else if k.cluster, err = clusterToken.token(c, dir); err != nil {
		return k, err
	}
	if c.runs(Egress) {
		if k.master, k.oldMasters, err = readMasterKeys(dir); err != nil {
			return k, err
		}
	}
	if c.runs(Registry) {
		k.admin, err = AdminToken.token(c, dir)
	}
	return k, err
}

// token returns a key that travels in a header, and makes it if it is missing from a data folder.
func (k Key) token(c *Config, dir datadir.Dir) (string, error) {
	token, err := k.Read(dir)
	switch {
	case err != nil:
		return "", err
	case token == "" && dir != "":
		token = "itx_admin_" + rand.Text() + rand.Text()
		c.Log.Info("made the admin's token", "file", dir.Path(k.File))
		return token, dir.WriteKey(k.File, token)
	case token == "":
		return "", k.missing("openssl rand -hex 32")
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", fmt.Errorf("%s must be one word of printable ASCII", k.Variable)
	case len(token) < 16:
		c.Log.Warn("a token is short enough to be guessed; use 16 characters or more", "variable", k.Variable)
	}
	return token, nil
}

func (k Key) missing(recipe string) error {
	return fmt.Errorf("set %s or %[1]s_FILE, to the same value in each process that needs it; `%s` makes one", k.Variable, recipe)
}

func readMasterKeys(dir datadir.Dir) (current []byte, old [][]byte, err error) {
	oldText, err := oldMasterKeys.Read(dir)
	if err != nil {
		return nil, nil, err
	}
	for text := range strings.FieldsFuncSeq(oldText, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		key, err := oldMasterKeys.decode(text)
		if err != nil {
			return nil, nil, err
		}
		old = append(old, key)
	}
	text, err := masterKey.Read(dir)
	if err == nil && text == "" {
		text, err = makeMasterKey(dir)
	}
	if err != nil {
		return nil, nil, err
	}
	current, err = masterKey.decode(text)
	return current, old, err
}

// makeMasterKey makes the key of a folder that has no store yet. For any other, a new key is the wrong one.
func makeMasterKey(dir datadir.Dir) (string, error) {
	if dir == "" {
		return "", masterKey.missing("openssl rand -base64 32")
	}
	if _, err := os.Stat(dir.Path(storeFolder)); err == nil {
		return "", fmt.Errorf("the data in %s has a master key that is not there; set %s, or put it in %s", dir, masterKey.Variable, dir.Path(masterKey.File))
	}
	key := make([]byte, masterKeyBytes)
	_, _ = rand.Read(key) // It never fails.
	text := base64.StdEncoding.EncodeToString(key)
	return text, dir.WriteKey(masterKey.File, text)
}

func (k Key) decode(text string) ([]byte, error) {
	key, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(key) != masterKeyBytes {
		return nil, fmt.Errorf("a key in %s or %s is not the base64 of %d bytes, as `openssl rand -base64 32` makes", k.Variable, k.File, masterKeyBytes)
	}
	return key, nil
}
