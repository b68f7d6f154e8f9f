package openapi

import (
	"cmp"
	"encoding/base64"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"golang.org/x/net/http/httpguts"

	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capabilities/upstream"
)

// security is how a document says that requests are authenticated.
type security struct {
	schemes map[string]scheme
	// general is what an operation requires unless byRoute has it. Each is a list of choices, each of which names some schemes.
	general [][]string
	byRoute map[string][][]string
}

// A scheme is where a credential goes.
type scheme struct {
	// In is "header", "query" or "cookie". A header's Name is in lower case.
	In   string `json:"in"`
	Name string `json:"name"`
	// prefix is the word before it in the header Authorization, if it has one.
	prefix string
}

// A credential is a scheme's value, with a placeholder.
type credential struct {
	scheme
	Value string `json:"value"`
}

func readSecurity(f *files, root spot) security {
	s := security{schemes: map[string]scheme{}, byRoute: map[string][][]string{}, general: requirements(root)}
	for _, section := range []spot{root.get("securityDefinitions"), root.get("components").get("securitySchemes")} {
		for name, given := range section.members() {
			given, _ = f.follow(given, "security scheme") // One that is broken has no type.
			in, key := textAt(given.Node, "in"), textAt(given.Node, "name")
			switch kind, word := textAt(given.Node, "type"), strings.ToLower(textAt(given.Node, "scheme")); {
			case kind == "oauth2" || kind == "openIdConnect" || kind == "http" && word == "bearer":
				s.schemes[name] = scheme{"header", "authorization", "Bearer"}
			case kind == "basic" || kind == "http" && word == "basic":
				s.schemes[name] = scheme{"header", "authorization", "Basic"}
			case kind != "apiKey" || !httpguts.ValidHeaderFieldName(key):
			case in == "header" && !upstream.IsReserved(strings.ToLower(key)):
				s.schemes[name] = scheme{In: in, Name: strings.ToLower(key)}
			case in == "query" || in == "cookie":
				s.schemes[name] = scheme{In: in, Name: key}
			}
		}
	}
	if s.general == nil { // Many documents define schemes and forget to require them.
		for _, name := range slices.Sorted(maps.Keys(s.schemes)) {
			s.general = append(s.general, []string{name})
		}
	}
	return s
}

// requirements returns nil if s says nothing of security.
func requirements(s spot) (choices [][]string) {
	if list := s.get("security"); list.is(yaml.SequenceNode) {
		choices = [][]string{}
		for _, choice := range list.members() {
			choices = append(choices, slices.Sorted(maps.Keys(maps.Collect(choice.members()))))
		}
	}
	return choices
}

func (s security) require(route string, op spot) {
	if choices := requirements(op); choices != nil {
		s.byRoute[route] = choices
	}
}

// secretsByScheme has the path of a secret for each scheme's name. The name "" stands for any.
type secretsByScheme map[string]string

var secretPath = regexp.MustCompile(`^(/|~/)[^"'\s\\]+$`)

// readSecrets reads the option `secret`. Its errors quote no value, which may be a key.
func readSecrets(option value.Value) (secrets secretsByScheme, err error) {
	if option.IsString() {
		option = `{"":` + option + `}`
	}
	err = option.Decode(&secrets)
	for _, path := range secrets {
		if len(path) > 1000 || !secretPath.MatchString(path) {
			err = errors.ErrUnsupported
		}
	}
	if err != nil {
		return nil, errs.BadRequest.Errorf(`secret must be the path of a secret, such as "/secrets/api", or an object with a path for each security scheme`)
	}
	return secrets, nil
}

// check returns an error unless each secret has a scheme.
func (s security) check(secrets secretsByScheme) error {
	for name := range secrets {
		if _, known := s.schemes[name]; len(s.schemes) == 0 {
			return errs.BadRequest.Errorf("the document has no security scheme that says where a secret goes; name the secret in headers or baseUrl")
		} else if !known && name != "" {
			return errs.BadRequest.Errorf("secret.%.100s is no security scheme of the document, which has %.300s", name, strings.Join(slices.Sorted(maps.Keys(s.schemes)), ", "))
		}
	}
	return nil
}

// credentials returns what an operation sends: of the choices that the secrets can meet, the one that is best kept out of logs.
func (s security) credentials(route string, secrets secretsByScheme) (best []credential, _ error) {
	choices, own := s.byRoute[route]
	if !own {
		choices = s.general
	}
	var unmet []string
	for _, names := range choices {
		sent := s.meet(names, secrets)
		if sent == nil && len(names) > 1 && secrets[""] != "" {
			unmet = names
		} else if sent != nil && (best == nil || sent[0].rank() < best[0].rank()) {
			best = sent
		}
	}
	if best == nil && unmet != nil {
		return nil, errs.BadRequest.Errorf("it needs the schemes %.200s together; give secret as an object with a path for each", strings.Join(unmet, " and "))
	}
	return best, nil
}

// meet returns the credentials of some schemes, or nil if one has no secret. A secret for any scheme goes in only one place.
func (s security) meet(names []string, secrets secretsByScheme) (sent []credential) {
	for _, name := range names {
		where, known := s.schemes[name]
		path := cmp.Or(secrets[name], secrets[""])
		if slices.ContainsFunc(sent, func(c credential) bool { return c.scheme == where }) {
			continue
		}
		if !known || path == "" || secrets[""] != "" && len(sent) > 0 {
			return nil
		}
		text := placeholder.Placeholder{Function: placeholder.GetSecret, Path: path}.String()
		switch {
		case where.prefix == "Basic":
			text = base64.StdEncoding.EncodeToString([]byte(text))
		case where.In == "query":
			text = strict(text)
		}
		sent = append(sent, credential{where, strings.TrimSpace(where.prefix + " " + text)})
	}
	return sent
}

func (s scheme) rank() int {
	return slices.Index([]bool{s.prefix == "Bearer", s.In == "header" && s.prefix == "", s.In == "header", true}, true)
}

// withCredentials returns a mount's props with an operation's credentials in them. The mount's own headers win.
func (p props) withCredentials(op *operation) props {
	for _, c := range op.Credentials {
		switch cookies := upstream.Header(p.Headers, "cookie"); {
		case c.In == "query":
			p.query = strings.Trim(p.query+"&"+strict(c.Name)+"="+c.Value, "&")
		case c.In == "cookie":
			p.Headers = slices.DeleteFunc(slices.Clone(p.Headers), func(header [2]string) bool { return header[0] == "cookie" })
			p.Headers = append(p.Headers, [2]string{"cookie", strings.TrimPrefix(cookies+"; "+c.Name+"="+c.Value, "; ")})
		case upstream.Header(p.Headers, c.Name) == "":
			p.Headers = append(slices.Clip(p.Headers), [2]string{c.Name, c.Value})
		}
	}
	return p
}

// credentialName matches the parameters in which APIs take the credential that a mount sends in another way.
var credentialName = regexp.MustCompile(`(?i)^(x[-_])?((access|auth|oauth|api|bearer)[-_]?)?token$|^(x[-_])?api[-_]?key$|^authorization$`)

// supplies reports whether a parameter or a field is for the credential, and the mount has one.
func (p props) supplies(name string) bool {
	return credentialName.MatchString(name) && (placeholder.Appears([]byte(p.query)) ||
		slices.ContainsFunc(p.Headers, func(header [2]string) bool { return credentialName.MatchString(header[0]) }))
}
