package repl

import (
	"testing"

	"github.com/stretchr/testify/assert"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
)

func TestComplete(t *testing.T) {
	entries := []*registryv1.Entry{
		{Name: "slack.chat"}, {Name: "slack.files"}, {Name: "secrets"},
		{Name: "contexts", From: "defaults"},
		{Name: "streams", Types: "interface Streams {\n  get(ref: string): Stream;\n  list(): Info[];\n}\ninterface Stream {\n  append(): void;\n}"},
	}
	for text, want := range map[string][]string{
		"await itx.s":         {"secrets", "slack", "streams"},
		"f(itx.slack.":        {"chat", "files"},
		"itx.parent.sl":       {"slack"},
		"itx.streams.":        {"get", "list"},
		"itx.pro":             {"projects", "provideCapability"},
		"itx.contexts.l":      {"list", "liveState"},
		"itx.projects.":       {"create", "delete", "get", "list"},
		"itx.nothing":         nil,
		"const x = notitx.sl": nil,
	} {
		names, _ := Complete(text, entries)
		assert.Equal(t, want, names, text)
	}
}
