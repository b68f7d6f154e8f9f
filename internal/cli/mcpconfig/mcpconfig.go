// Package mcpconfig reads the files in which MCP clients list their servers.
package mcpconfig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/wire/value"
)

// A Server is one entry of a file. Unless it has a Problem, either Argv or URL is set.
type Server struct {
	Name string
	// Problem says why it cannot be used.
	Problem error

	Argv []string
	// Env has "NAME=value" for each variable.
	Env []string
	Dir string

	URL     string
	Headers map[string]string
}

// entry is what the clients write: Claude, Cursor, VS Code, Windsurf, Cline, Gemini and Zed.
type entry struct {
	Type      string            `json:"type"`
	Transport string            `json:"transportType"`
	Command   string            `json:"command"`
	Args      []scalar          `json:"args"`
	Env       map[string]scalar `json:"env"`
	EnvFile   string            `json:"envFile"`
	Cwd       string            `json:"cwd"`
	URL       string            `json:"url"`
	ServerURL string            `json:"serverUrl"`
	HTTPURL   string            `json:"httpUrl"`
	Headers   map[string]scalar `json:"headers"`
	Disabled  bool              `json:"disabled"`
	Enabled   *bool             `json:"enabled"`
}

// A scalar is a string, or a number or a boolean as it was written.
type scalar string

func (s *scalar) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if kind := decoder.PeekKind(); kind == '{' || kind == '[' {
		return errors.ErrUnsupported
	}
	token, err := decoder.ReadToken()
	if err == nil && token.Kind() != 'n' {
		*s = scalar(token.String())
	}
	return err
}

// lists are the places in a file that may have its servers, as gjson paths.
var lists = []string{"mcpServers", "servers", "mcp.servers", `mcp\.servers`, "context_servers"}

// Parse reads the text of the file at a path, which may have comments and trailing commas. It returns the servers in order.
func Parse(text, path string) ([]Server, error) {
	plain, err := hujson.Standardize([]byte(text + "\n"))
	if err != nil { // The rest of the error may quote a key.
		place := regexp.MustCompile(`line \d+, column \d+`).FindString(err.Error())
		return nil, fmt.Errorf("%s is not valid JSON, at %s", path, cmp.Or(place, "its start"))
	}
	root := gjson.ParseBytes(plain)
	var found []gjson.Result
	for _, list := range lists {
		found = append(found, root.Get(list))
	}
	for _, project := range root.Get("projects").ForEach { // Claude Code keeps each folder's servers in one file.
		found = append(found, project.Get("mcpServers"))
	}
	var servers []Server
	for _, list := range slices.DeleteFunc(found, func(list gjson.Result) bool { return !list.IsObject() }) {
		for name, given := range list.ForEach {
			s := Server{Name: name.Str}
			if slices.ContainsFunc(servers, func(other Server) bool { return other.Name == s.Name }) {
				s.Problem = errors.New("an earlier entry has the same name")
			} else {
				s.Problem = s.read(given, path)
			}
			servers = append(servers, s)
		}
	}
	if len(servers) == 0 {
		return nil, fmt.Errorf(`%s lists no MCP servers under "mcpServers" or "servers"`, path)
	}
	return servers, nil
}

func (s *Server) read(given gjson.Result, path string) error {
	var e entry
	if nested := given.Get("command"); nested.IsObject() { // Zed's older form.
		given = gjson.Parse(nested.Get(`{"command":path,args,env}`).Raw)
	}
	if err := json.Unmarshal([]byte(given.Raw), &e, value.Lenient); err != nil {
		if wrong, ok := errors.AsType[*json.SemanticError](err); ok && wrong.JSONPointer != "" {
			return fmt.Errorf("its %s has the wrong type", wrong.JSONPointer[1:])
		}
		return errors.New("it is not an object")
	}
	v := variables{file: path}
	switch kind := strings.ToLower(cmp.Or(e.Type, e.Transport)); {
	case e.Disabled || e.Enabled != nil && !*e.Enabled:
		return errors.New("it is disabled")
	case e.EnvFile != "":
		return errors.New("it has an envFile; put those variables in env, or in the environment")
	case e.Command != "":
		s.Argv, s.Dir = []string{v.expand(strings.TrimSpace(e.Command))}, v.expand(e.Cwd)
		for _, arg := range e.Args {
			s.Argv = append(s.Argv, v.expand(string(arg)))
		}
		for _, name := range slices.Sorted(maps.Keys(e.Env)) {
			s.Env = append(s.Env, name+"="+v.expand(string(e.Env[name])))
		}
		if filepath.Base(s.Argv[0]) == "itx" && slices.Contains(s.Argv, "mcp") {
			return errors.New("it is itx itself")
		}
	case kind == "sse" || kind == "ws" || kind == "websocket":
		return fmt.Errorf("its transport is %s, and itx speaks only streamable HTTP and stdio; most servers also have a URL that ends in /mcp", kind)
	case e.HTTPURL+e.URL+e.ServerURL == "":
		return errors.New("it has neither a command nor a url")
	default:
		s.URL, s.Headers = v.expand(strings.TrimSpace(cmp.Or(e.HTTPURL, e.URL, e.ServerURL))), map[string]string{}
		for name, text := range e.Headers {
			s.Headers[strings.ToLower(name)] = strings.TrimSpace(v.expand(string(text)))
		}
	}
	return v.missing
}

// variables expands what clients write as ${NAME}, ${NAME:-default}, ${env:NAME} and ${workspaceFolder}.
type variables struct {
	file    string
	missing error
}

var variable = regexp.MustCompile(`\$\{(?:(env|input|config|command):)?([^}:]+)(:-[^}]*)?\}`)

func (v *variables) expand(text string) string {
	return variable.ReplaceAllStringFunc(text, func(whole string) string {
		parts := variable.FindStringSubmatch(whole)
		kind, name, fallback := parts[1], parts[2], parts[3]
		set, isSet := os.LookupEnv(name)
		switch {
		case kind != "" && kind != "env":
			v.missing = fmt.Errorf("it has %s, which only its client can fill in; write ${env:NAME}, and set that variable", whole)
		case strings.HasPrefix(name, "ITX_"):
			v.missing = fmt.Errorf("it has %s, and no server gets itx's own variables", whole)
		case name == "userHome":
			home, _ := os.UserHomeDir() // Without one, the server says that the path is wrong.
			return home
		case name == "workspaceFolder":
			folder, _ := filepath.Abs(filepath.Dir(v.file)) // Likewise.
			if strings.HasPrefix(filepath.Base(folder), ".") {
				return filepath.Dir(folder)
			}
			return folder
		case set == "" && fallback != "":
			return fallback[len(":-"):]
		case !isSet:
			v.missing = fmt.Errorf("it needs the environment variable %s, which is not set", name)
		}
		return set
	})
}
