package ident_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/names/ident"
)

func TestIDsAndTokensNameTheirProject(t *testing.T) {
	for _, project := range []string{ident.NewProject(), ident.Global} {
		child := ident.NewContext(project)
		for _, id := range []string{project, child} {
			ref := ident.Parse(id)
			assert.Equal(t, []any{project, true, id == child}, []any{ref.Project(), ref.IsID(), ref.Kind == ident.KindChild})
			require.Error(t, ident.CheckSlug(id), "a slug cannot pass for an id")
		}
		id, token := ident.NewToken(project)
		named, parsedID, ok := ident.ParseToken(token)
		assert.Equal(t, []any{project, id, true}, []any{named, parsedID, ok})
		assert.NotEqual(t, child, ident.NewContext(project))
	}
}

func TestParse(t *testing.T) {
	project := ident.NewProject()
	for text, want := range map[string][]any{
		"self":                         {ident.KindSelf, ""},
		"global":                       {ident.KindGlobal, ident.Global},
		project:                        {ident.KindProject, project},
		ident.NewContext(project):      {ident.KindChild, project},
		ident.NewContext(ident.Global): {ident.KindChild, ident.Global},
		"default":                      {ident.KindSlug, ""},
		project + "a":                  {ident.KindSlug, ""},
	} {
		ref := ident.Parse(text)
		assert.Equal(t, want, []any{ref.Kind, ref.Project()}, text)
		assert.Equal(t, ref.Project() != "", ref.IsID(), text)
	}
}

func TestOtherTextNamesNothing(t *testing.T) {
	project := ident.NewProject()
	child := ident.NewContext(project)
	for _, text := range []string{
		"", "default", ident.Self, "prj_", "ctx_", "itx_", project + "a", project[:len(project)-1] + "/", child[:len(child)-1], strings.ToUpper(child),
		"itx_" + strings.Repeat("a", 32), "itx_" + strings.Repeat("é", 32),
	} {
		isID := ident.Parse(text).IsID()
		_, _, isToken := ident.ParseToken(text)
		assert.False(t, isID || isToken, text)
	}
}

func TestSlugs(t *testing.T) {
	for _, slug := range []string{"a", "7-eleven", ident.DefaultSlug, strings.Repeat("a", 63)} {
		require.NoError(t, ident.CheckSlug(slug))
	}
	for _, slug := range []string{"", "-a", "A", "a b", "a:b", "a\n", ident.Global, ident.Self, strings.Repeat("a", 64)} {
		assert.Error(t, ident.CheckSlug(slug), slug)
	}
}
