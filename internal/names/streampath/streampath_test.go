package streampath_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/errs"
)

func TestResolve(t *testing.T) {
	for ref, want := range map[string][2]string{
		"/x":                {"", "/x"},
		"x/y":               {"", "/base/x/y"},
		"global:/x":         {"global", "/x"},
		"/a@b.c/日本語/नमस्ते": {"", "/a@b.c/日本語/नमस्ते"},
	} {
		namespace, path, err := streampath.Resolve(ref, "/base")
		require.NoError(t, err)
		assert.Equal(t, want, [2]string{namespace, path})
	}
	for ref, words := range map[string]string{
		"": "empty segment", "/": "empty segment", "a//b": "empty segment", "a/": "empty segment", "../x": `".."`, "/./x": `"."`,
		"a#b": "'#'", "a b": "' '", "a%2Fb": "'%'", "a\x00": `'\x00'`, "a\xff": "character", ":/x": "':'", "/a:/x": "':'", "a:/b:/c": "':'",
		strings.Repeat("a", streampath.MaxBytes): "limit",
	} {
		_, _, err := streampath.Resolve(ref, "/base")
		require.ErrorContains(t, err, words, ref)
		assert.True(t, errs.Is(err, errs.BadRequest))
	}
}

func TestPathsAreComparedBySegment(t *testing.T) {
	for path, under := range map[string]bool{"/a": true, "/a/b": true, "/ab": false, "/b/a": false} {
		assert.Equal(t, under, streampath.Under(path, "/a"), path)
		assert.Equal(t, under, strings.HasPrefix(streampath.Hold(path, "holder"), streampath.Holds("/a")), path)
		assert.True(t, streampath.Under(path, "/"))
	}
	for path, platform := range map[string]bool{
		"/itx": true, "/a/itx": true, "/a/itx/b": true, "/secrets": true, "/secrets/x": true, "/approvals": true,
		"/itxs": false, "/aitx/b": false, "/secretsauce": false, "/a/secrets": false, "/approvals/mine": false,
	} {
		assert.Equal(t, platform, streampath.IsPlatform(path), path)
	}
}
