package search

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/sdk/typescript"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/catalog"
)

// maxTypes is how much of an entry's declarations a hit has.
const maxTypes = 6 << 10

var (
	declaration = regexp.MustCompile(`(?m)^(?:/\*\*(?:[^*]|\*[^/])*\*/\n)?export (?:interface|type) (\w+).*\n(?:[ }].*\n|\n .*\n)*`)
	property    = regexp.MustCompile(`(?m)^(?:  /\*\*(?:[^*]|\*[^/])*\*/\n)?  (\w+)[:(].*\n`)
	comment     = regexp.MustCompile(`/\*\*(?:[^*]|\*[^/])*\*/|//.*`)
	typeName    = regexp.MustCompile(`\b[A-Z]\w+`)
)

type defaultTypes struct {
	text  string
	words catalog.Words
}

// typesOfDefaults returns, for each default, its part of the handle's declarations with the types that it names.
var typesOfDefaults = sync.OnceValue(func() map[string]defaultTypes {
	declared := map[string]string{}
	for _, found := range declaration.FindAllStringSubmatch(typescript.Types, -1) {
		declared[found[1]] = strings.Replace(found[0], "export ", "", 1)
	}
	types := map[string]defaultTypes{}
	for _, found := range property.FindAllStringSubmatch(declared["Defaults"], -1) {
		parts, seen := []string{strings.TrimSpace(found[0]) + "\n"}, map[string]bool{"Itx": true, "Any": true}
		for i := 0; i < len(parts); i++ {
			for _, name := range typeName.FindAllString(comment.ReplaceAllString(parts[i], ""), -1) {
				if !seen[name] && declared[name] != "" {
					parts, seen[name] = append(parts, declared[name]), true
				}
			}
		}
		text := strings.Join(parts, "")
		types[found[1]] = defaultTypes{text, catalog.Index("", "", text)}
	}
	return types
})

func typesOf(listed *capability.Listed) string {
	switch entry := listed.Entry; {
	case listed.Default:
		return typesOfDefaults()[entry.GetName()].text
	case entry.GetTypes() == "" && len(listed.Members) > 0:
		return catalog.Declarations(entry.GetPath(), listed.Members)
	}
	return listed.Entry.GetTypes()
}

func wordsOf(listed *capability.Listed) catalog.Words {
	entry := listed.Entry
	words := catalog.Index(entry.GetName(), entry.GetInstructions(), entry.GetTypes())
	if listed.Default {
		return words.With(typesOfDefaults()[entry.GetName()].words)
	}
	return words
}

// excerpt returns declarations whole if they are short. Otherwise it returns their start, and the lines after
// that which have most of the stems, each with the line that follows it.
func excerpt(types string, stems []string) string {
	if len(types) <= maxTypes {
		return types
	}
	lines := strings.Split(types, "\n")
	byMatches := make([][]int, len(stems)+1)
	for i, line := range lines {
		found, n := slices.Collect(catalog.Stems(line)), 0
		for _, stem := range stems {
			if slices.Contains(found, stem) {
				n++
			}
		}
		byMatches[n] = append(byMatches[n], i)
	}
	kept, room := make([]bool, len(lines)), maxTypes
	for _, indexes := range slices.Backward(byMatches) {
		for _, at := range indexes {
			for i := at; i < min(at+2, len(lines)) && room > 0; i++ {
				if !kept[i] {
					lines[i] = naming.Clip(lines[i], maxTypes/4)
					kept[i], room = true, room-len(lines[i])-len("\n// …\n")
				}
			}
		}
	}
	var shown []string
	for i, line := range lines {
		if kept[i] {
			shown = append(shown, line)
		} else if i == 0 || kept[i-1] {
			shown = append(shown, "// …")
		}
	}
	return strings.Join(shown, "\n")
}
