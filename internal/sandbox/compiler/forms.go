package compiler

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/evanw/esbuild/pkg/api"

	"github.com/itx/itx/internal/wire/errs"
)

const (
	fence = "```"
	// bodyFile is the source map's name for statements that were made the body of a function, which starts a line earlier.
	bodyFile = "body"
	// awaitProbe makes esbuild read a source as a module, in which it refuses a return.
	awaitProbe = "await 0;\n"
)

// unfenced returns the code of a text that starts with a Markdown code block. Its lines keep their numbers.
func unfenced(text string) string {
	trimmed := strings.TrimLeftFunc(text, isSpace)
	if !strings.HasPrefix(trimmed, fence) {
		return text
	}
	code := strings.TrimLeft(trimmed, "`")
	marks := trimmed[:len(trimmed)-len(code)]
	if end := strings.LastIndex(code, marks); end >= 0 {
		code = code[:end]
	}
	if language, rest, ok := strings.Cut(code, "\n"); ok && strings.TrimFunc(strings.TrimSpace(language), isWord) == "" {
		code = "\n" + rest
	}
	return text[:len(text)-len(trimmed)] + code
}

// importStatement has the groups: type, the default's name, the namespace's name, the list of names, and the module.
var importStatement = regexp.MustCompile(`^import\s+(type\s+)?(?:([\w$]+)\s*,?\s*)?(?:\*\s*as\s+([\w$]+)|(\{[^}]*\}))?\s*from\s*["']([\w:]+)["'];?`)

var (
	renaming   = regexp.MustCompile(`\s+as\s+`)
	typeInList = regexp.MustCompile(`\btype\s+[\w$]+(?:\s+as\s+[\w$]+)?\s*,?`)
)

// withoutImports makes declarations of the imports that a source starts with, as far as they are of types or of
// built-in modules. What follows need then not be a module, and keeps its line numbers.
func withoutImports(text string) string {
	var done strings.Builder
	for {
		rest := skipTrivia(text)
		match := importStatement.FindStringSubmatch(rest)
		if match == nil {
			return done.String() + text
		}
		module := "node:" + strings.TrimPrefix(match[5], "node:")
		if match[1] == "" && Builtins()[module] == "" {
			return done.String() + text
		}
		done.WriteString(text[:len(text)-len(rest)])
		names := strings.Join(strings.Fields(renaming.ReplaceAllString(typeInList.ReplaceAllString(match[4], ""), ": ")), " ")
		for _, binding := range []string{match[2], match[3], names} {
			if binding != "" && match[1] == "" {
				fmt.Fprintf(&done, "const %s = globalThis.process.getBuiltinModule(%q);", binding, module)
			}
		}
		done.WriteString(strings.Repeat("\n", strings.Count(match[0], "\n")))
		text = rest[len(match[0]):]
	}
}

func (s Source) options(sourceMap bool) api.TransformOptions {
	options := api.TransformOptions{
		Loader:         api.LoaderTS,
		Target:         api.ES2024,
		Sourcefile:     "script",
		SourcesContent: api.SourcesContentExclude,
		LegalComments:  api.LegalCommentsNone,
		LogLevel:       api.LogLevelSilent,
	}
	if ext := path.Ext(s.Filename); ext == ".js" || ext == ".mjs" {
		options.Loader = api.LoaderJS
	}
	if sourceMap {
		options.Sourcemap = api.SourceMapExternal
	}
	return options
}

func (s Source) syntaxError(message api.Message) *errs.Error {
	err := errs.BadRequest.Errorf("SyntaxError: %.500s", message.Text)
	at := message.Location
	if at == nil {
		return err
	}
	return s.place(at.Line, columnOf(at)).Annotate(err)
}

// transform returns the code of s, or its source map.
func (s Source) transform(sourceMap bool) (string, *errs.Error) {
	options := s.options(sourceMap)
	s.text = withoutImports(s.text)
	result := api.Transform(s.text+"\n;"+awaitProbe, options)
	if len(result.Errors) > 0 {
		first := result.Errors[0]
		options.Sourcefile = bodyFile
		result = api.Transform("async () => {\n"+s.text+"\n}", options)
		if len(result.Errors) > 0 {
			// The probe may have changed what is wrong with a source that ends too soon.
			if plain := api.Transform(s.text, options); len(plain.Errors) > 0 {
				first = plain.Errors[0]
			}
			return "", s.syntaxError(first)
		}
	}
	if sourceMap {
		return string(result.Map), nil
	}
	code := string(result.Code)
	if options.Sourcefile == bodyFile {
		return code, nil
	}
	// What esbuild makes of a top-level `using` follows the probe.
	if at := strings.LastIndex(code, awaitProbe); at >= 0 {
		code = code[:at] + code[at+len(awaitProbe):]
	}
	code = strings.TrimSuffix(code, "\n;\n") + "\n"
	if name := s.entryFunction(code); name != "" {
		code += name + ";\n"
	}
	return code, nil
}

var (
	// topLevel matches the start of each statement in esbuild's output, which indents all other lines but closing ones.
	topLevel    = regexp.MustCompile(`(?m)^[^\s)\]};]`)
	declaration = regexp.MustCompile(`^(?:const|let|var|class|(?:async )?function)\b`)
	function    = regexp.MustCompile(`^(?:(?:async )?function\*? ([^\s(]+)|(?:const|let|var) (\S+) = (?:async )?(?:function ?)?)\((itx\b)?`)
)

// entryFunction returns the function to run of code that only declares things: one that the rest does not use,
// and that is named main, takes itx, or is both the first and the last thing in the source.
func (s Source) entryFunction(code string) string {
	if strings.Contains(code, "`") { // The lines of a template would look like statements.
		options := s.options(false)
		options.Supported = map[string]bool{"template-literal": false}
		code = string(api.Transform(s.text, options).Code)
	}
	starts := topLevel.FindAllStringIndex(code, -1)
	if slices.ContainsFunc(starts, func(at []int) bool { return !declaration.MatchString(code[at[0]:]) }) {
		return ""
	}
	leading, _ := leadingFunction(s.text)
	const maxTries = 8 // Each reads all the code.
	end, tries := len(code), 0
	for _, at := range slices.Backward(starts) {
		if match := function.FindStringSubmatch(code[at[0]:end]); match != nil && tries < maxTries {
			name := match[1] + match[2]
			if name == "main" || match[3] != "" || name == leading && end == len(code) {
				tries++
				if !hasWord(code[:at[0]], name) && !hasWord(code[end:], name) {
					return name
				}
			}
		}
		end = at[0]
	}
	return ""
}

func hasWord(text, word string) bool {
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return !isWord(r) }) {
		if field == word {
			return true
		}
	}
	return false
}
