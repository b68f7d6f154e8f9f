package repl

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/sdk/typescript"
)

var (
	typedPath = regexp.MustCompile(`\bitx\.(?:parent\.)*([\w$.]*)$`)
	// method finds the methods in the first block of an entry's TypeScript declarations.
	method = regexp.MustCompile(`(?:^|[{;\n])\s*([A-Za-z_$][\w$]*)\s*[(<]`)
	// declared finds the members of an interface of the handle's types, each with the interface that it is, if any.
	declared = regexp.MustCompile(`(?m)^  (\w+)(?:\(|: (\w*))`)
	// interfaces returns the name, the base and the body of each that has members.
	interfaces = sync.OnceValue(func() [][]string {
		return regexp.MustCompile(`(?s)export interface (\w+)(?:<[^>]*>)?(?: extends (\w+)[^\n]*)? \{\n(.*?)\n\}`).FindAllStringSubmatch(typescript.Types, -1)
	})
)

// membersOf returns the paths of an interface's members, with those of their own.
func membersOf(name string) (paths []string) {
	i := slices.IndexFunc(interfaces(), func(found []string) bool { return found[1] == name })
	if i < 0 {
		return nil
	}
	base, body := interfaces()[i][2], interfaces()[i][3]
	paths = membersOf(base)
	for _, member := range declared.FindAllStringSubmatch(body, -1) {
		paths = append(paths, member[1])
		for _, inner := range membersOf(member[2]) {
			paths = append(paths, member[1]+"."+inner)
		}
	}
	return paths
}

// Complete returns the names that can complete a text such as "await itx.str", and the prefix of them that is typed.
func Complete(text string, entries []*registryv1.Entry) (names []string, typed string) {
	match := typedPath.FindStringSubmatch(text)
	if match == nil {
		return nil, ""
	}
	paths, defaults := membersOf("Kernel"), membersOf("Defaults")
	for _, entry := range entries {
		paths = append(paths, entry.GetName())
		if entry.GetFrom() == "defaults" && slices.Contains(defaults, entry.GetName()) {
			paths = append(paths, slices.DeleteFunc(slices.Clone(defaults), func(path string) bool { return !strings.HasPrefix(path, entry.GetName()+".") })...)
			continue
		}
		block, _, _ := strings.Cut(entry.GetTypes(), "\n}")
		for _, found := range method.FindAllStringSubmatch(block, -1) {
			paths = append(paths, entry.GetName()+"."+found[1])
		}
	}
	start := strings.LastIndexByte(match[1], '.') + 1
	for _, path := range paths {
		if strings.HasPrefix(path, match[1]) {
			name, _, _ := strings.Cut(path[start:], ".")
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), match[1][start:]
}
