// Package catalog stores and indexes the members of an entry, such as the tools of an MCP server.
package catalog

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/klauspost/compress/s2"
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/schema"
	"github.com/itx/itx/internal/wire/value"
)

// The limits of a catalog, in memory and as it is stored.
const (
	maxBytes       = 32 << 20
	maxPackedBytes = 8 << 20
)

// What a member and each of its words take in memory, beside their text.
const memberBytes, wordBytes = 320, 24

// A Catalog is the members of an entry. It is immutable.
type Catalog struct {
	Members []*Member

	byName map[string]*Member
	// size is about what it takes in memory.
	size int

	data    []byte
	decode  sync.Once
	decoded any
	err     error
}

// A Member is one function.
type Member struct {
	*registryv1.Member
	// Spelled is the name that scripts use.
	Spelled string
	Words   Words

	spellings [][]string
	// argument reads the member's schema when it is first needed. It is nil if there is none.
	argument func() (argument, error)
}

type argument struct {
	table schema.Table
	id    schema.ID
}

// Pack returns a catalog as it is stored, and the hash that names it.
func Pack(stored *registryv1.Catalog) (packed []byte, hash string, err error) {
	plain, err := proto.MarshalOptions{Deterministic: true}.Marshal(stored)
	if err != nil {
		return nil, "", err
	}
	packed = s2.EncodeBetter(nil, plain)
	if len(plain) > maxBytes || len(packed) > maxPackedBytes {
		return nil, "", errs.LimitExceeded.Errorf("the members take more than %d MiB, or %d MiB once compressed; split them between entries", maxBytes>>20, maxPackedBytes>>20)
	}
	sum := sha256.Sum256(plain)
	return bytes.Clone(packed), hex.EncodeToString(sum[:]), nil
}

// Unpack reads what Pack wrote.
func Unpack(packed []byte) (*registryv1.Catalog, error) {
	stored := new(registryv1.Catalog)
	plain, err := s2.Decode(nil, packed)
	if err == nil {
		err = proto.Unmarshal(plain, stored)
	}
	return stored, err
}

// New returns a catalog, or an error that names a member which cannot be in one.
func New(stored *registryv1.Catalog) (*Catalog, error) {
	c := &Catalog{byName: map[string]*Member{}, data: stored.GetData(), size: proto.Size(stored)}
	names := make([]string, len(stored.GetMembers()))
	for i, m := range stored.GetMembers() {
		names[i] = m.GetName()
	}
	for i, spelled := range naming.Spell(names) {
		switch name := names[i]; {
		case naming.Reserved(name) || strings.ContainsFunc(name, unicode.IsControl):
			return nil, errs.BadRequest.Errorf("members[%d]: the name %q is reserved, or has a control character; choose another", i, name)
		case c.byName[name] != nil:
			return nil, errs.BadRequest.Errorf("members[%d]: another member has the name %q", i, name)
		}
		listed := stored.GetMembers()[i]
		m := &Member{Member: listed, Spelled: spelled, Words: Index(names[i], listed.GetInstructions(), listed.GetTypes())}
		c.Members, c.byName[names[i]], c.byName[spelled] = append(c.Members, m), m, m
		c.size += memberBytes + wordBytes*len(m.Words.terms)
		m.addSpelling(names[i])
		m.addSpelling(spelled)
		if text := value.Value(listed.GetSchema()); text != "" {
			m.argument = sync.OnceValues(func() (a argument, _ error) {
				parsed, err := schema.Parse(text)
				a.id = a.table.Read(parsed)
				return a, err
			})
		}
	}
	for i, m := range c.Members {
		for _, spelling := range m.GetSpellings() {
			if other := c.byName[spelling]; other != nil && other != m && (other.GetName() == spelling || other.Spelled != spelling) {
				return nil, errs.BadRequest.Errorf("members[%d]: the spelling %q is another member's", i, spelling)
			}
			if c.byName[spelling] == nil {
				c.byName[spelling] = m
				m.addSpelling(spelling)
			}
		}
	}
	return c, nil
}

// Data returns a catalog's data, which is the JSON of a T. Only the first call decodes it, so do not change the result.
func Data[T any](c *Catalog) (*T, error) {
	c.decode.Do(func() {
		c.decoded = new(T)
		c.err = value.Value(c.data).Decode(c.decoded)
		c.data = nil
	})
	return c.decoded.(*T), c.err
}

// Find returns the member at a path under the entry, or nil.
func (c *Catalog) Find(path []string) *Member { return c.byName[strings.Join(path, ".")] }

// Spellings returns the paths under its entry that a member can be called at.
func (m *Member) Spellings() [][]string { return m.spellings }

func (m *Member) addSpelling(name string) {
	if slices.ContainsFunc(m.spellings, func(known []string) bool { return known[0] == name && len(known) == 1 }) {
		return
	}
	m.spellings = append(m.spellings, []string{name})
	if strings.Contains(name, ".") {
		m.spellings = append(m.spellings, strings.Split(name, "."))
	}
}

// Argument returns the schema that a member was listed with. The zero ID allows anything. m may be nil.
func (m *Member) Argument() (schema.Table, schema.ID, error) {
	if m == nil || m.argument == nil {
		return nil, 0, nil
	}
	a, err := m.argument()
	return a.table, a.id, err
}

// Check returns an error if a member's schema does not allow some arguments.
func (m *Member) Check(args []value.Value) error {
	table, id, err := m.Argument()
	if err != nil || id == 0 {
		return nil //nolint:nilerr // A schema that cannot be read refuses nothing.
	}
	given, err := schema.OneObject(args)
	if err == nil {
		err = table.Check(id, given)
	}
	if err != nil {
		return m.Refusal(err)
	}
	return nil
}

// Refusal returns the error of a call whose arguments have a fault.
func (m *Member) Refusal(fault error) error {
	refusal := errs.From(fault).Prefixf("%s", m.GetName())
	if refusal.Code == errs.BadRequest {
		refusal.Message += m.Usage()
	}
	return refusal
}

const maxUsageBytes = 400

// Usage returns a line to end an error with: the member's signature and summary. It is "" if no types were given.
func (m *Member) Usage() string {
	if m.GetTypes() == "" {
		return ""
	}
	summary, _, _ := strings.Cut(m.GetInstructions(), "\n")
	return "\n  " + naming.Clip(strings.Join(strings.Fields(strings.TrimSuffix(m.Signature()+" // "+summary, " // ")), " "), maxUsageBytes)
}

// Signature returns a member as a method in TypeScript.
func (m *Member) Signature() string {
	types := strings.TrimSuffix(strings.TrimSpace(m.GetTypes()), ";")
	if types == "" {
		types = "(...args: unknown[]): Promise<unknown>"
	}
	return naming.Key(m.Spelled) + types + ";"
}

// Declarations of more than maxDeclarationBytes are cut down to their first sampleBytes.
const (
	maxDeclarationBytes = 16 << 10
	sampleBytes         = 2 << 10
	maxCommentBytes     = 600
)

// Declarations returns some members of the entry at a path as a TypeScript interface. If they are many, it has
// only the first few.
func Declarations(path []string, members []*Member) string {
	var lines []string
	var size, sample int
	for _, m := range members {
		line := "  " + m.Signature() + "\n"
		if comment := naming.Comment(strings.Join(strings.Fields(m.GetInstructions()), " "), maxCommentBytes); comment != "" {
			line = "  " + comment + "\n" + line
		}
		size += len(line)
		if size > maxDeclarationBytes {
			lines = append(lines[:sample], fmt.Sprintf("  // %d more: find them with itx.search(\"some words\").\n", len(members)-sample))
			break
		}
		lines = append(lines, line)
		if size <= sampleBytes {
			sample++
		}
	}
	name := []rune(naming.Camel(strings.Join(path, " ")))
	if len(name) == 0 || !unicode.IsLetter(name[0]) {
		name = append([]rune{'_'}, name...)
	}
	name[0] = unicode.ToUpper(name[0])
	return "interface " + string(name) + " {\n" + strings.Join(lines, "") + "}"
}
