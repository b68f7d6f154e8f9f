package ident_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/names/ident"
)

func FuzzARefIsOneKindOfName(f *testing.F) {
	const key, zeros = "abcdefgh23456722", "0000000000000000"
	for _, seed := range []string{"global", "self", "a-b", key, zeros, key + key, "prj_" + key, "ctx_" + key + key, "ctx_" + zeros + key, "itx_" + key + key + "_x"} {
		f.Add(seed)
	}
	ids := regexp.MustCompile(`^(?:global|prj_[a-z0-9]{16}|ctx_([a-z0-9]{16})[a-z0-9]{16})$`)
	tokens := regexp.MustCompile(`(?s)^itx_([a-z0-9]{16})([a-z0-9]{16}).`)
	projectOf := func(key string) string { return strings.Replace("prj_"+key, "prj_"+zeros, ident.Global, 1) }
	f.Fuzz(func(t *testing.T, text string) {
		ref := ident.Parse(text)
		project, isID := ref.Project(), ref.IsID()
		parts := ids.FindStringSubmatch(text)
		require.Equal(t, parts != nil, isID)
		require.Equal(t, isID && parts[1] != "", ref.Kind == ident.KindChild)
		if ref.Kind == ident.KindChild {
			require.Equal(t, projectOf(parts[1]), project)
		} else if isID {
			require.Equal(t, text, project)
		}

		project, id, isToken := ident.ParseToken(text)
		parts = tokens.FindStringSubmatch(text)
		require.Equal(t, parts != nil, isToken)
		if isToken {
			require.Equal(t, []string{projectOf(parts[1]), "tok_" + parts[2]}, []string{project, id})
		}

		if ident.CheckSlug(text) == nil {
			require.False(t, isID || isToken || text == ident.Self, "a slug passes for another name")
		}
		if id, ok := ident.OfKey(text); ok {
			require.Regexp(t, ids, id)
			require.Equal(t, text, ident.Key(id))
		}
	})
}
