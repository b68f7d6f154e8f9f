package streampath_test

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/errs"
)

func FuzzAPathHasOneSpellingAndStaysUnderItsBase(f *testing.F) {
	for _, ref := range []string{"x/y", "/a", "/ab", "ns:/a/itx/b", "../x", "a//b", "/secrets/x", "/approvals", "a#b", "日本語", ":/x"} {
		f.Add(ref, "/a")
		f.Add(ref, "/")
	}
	f.Fuzz(func(t *testing.T, ref, base string) {
		if clean, _ := streampath.Clean(base); base != "/" && (clean == "" || clean != base) {
			return
		}
		namespace, resolved, err := streampath.Resolve(ref, base)
		if err != nil {
			require.True(t, errs.Is(err, errs.BadRequest))
			return
		}
		require.Equal(t, path.Clean(resolved), resolved)
		require.LessOrEqual(t, len(resolved), streampath.MaxBytes)
		require.False(t, strings.ContainsAny(resolved, "#:%?\\ \n\x00"), "keys and URLs give these a meaning")
		_, again, err := streampath.Resolve(resolved, "/elsewhere")
		require.NoError(t, err)
		require.Equal(t, resolved, again)

		segments, above := strings.Split(resolved[1:], "/"), strings.FieldsFunc(base, func(r rune) bool { return r == '/' })
		under := len(segments) >= len(above) && slices.Equal(segments[:len(above)], above)
		require.Equal(t, under, streampath.Under(resolved, base))
		require.True(t, under || namespace != "" || ref[0] == '/', "a relative ref left its base")
		require.Equal(t, slices.Contains(segments, "itx") || segments[0] == "secrets" || resolved == "/approvals", streampath.IsPlatform(resolved))
		if base != "/" {
			require.Equal(t, under, strings.HasPrefix(streampath.Hold(resolved, "holder"), streampath.Holds(base)))
		}
	})
}
