package streams

import (
	"slices"
	"strings"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
)

var endings = []string{
	"deleted", "pruned", "revoked", "removed", "cancelled", "disconnected", "unexposed", "halted", "decided", "settled",
	"guard-installed", "rules-set", "refreshed", "resealed",
}

// essentialByName stands in for CommitRequest.essential until every service sets it.
func essentialByName(request *streamsv1.CommitRequest) bool {
	copied := len(request.GetSources()) > 0 && request.GetSources()[0].GetCopiedFrom() != nil
	return !copied && slices.ContainsFunc(request.GetEvents(), func(e *streamsv1.EventInput) bool {
		return strings.HasPrefix(e.GetType(), processor.TypePrefix) &&
			slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(e.GetType(), ending) })
	})
}
