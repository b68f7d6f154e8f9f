package quota

import (
	"context"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/itx/itx/internal/wire/errs"
)

// A Use is something that takes room in a project.
type Use struct {
	// Kind says what it is, such as "a stream", and Command frees it. Neither names a path or an id, so any caller may
	// see them. NAME in Command stands for Name.
	Kind, Command string
	// Name, if it has one, tells it from others of its kind.
	Name string
}

// A refusal is the error of a full project, as its members see it and as others do.
type refusal struct{ members, others error }

func sizeText(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// refusalOf names what takes the most room in a full project.
func refusalOf(ctx context.Context, config Config, project string, used int64) (*refusal, error) {
	sizes := map[Use]int64{}
	var largest Use
	add := func(path string, bytes int64) {
		use := config.UseOf(path)
		sizes[use] += bytes
		if sizes[use] > sizes[largest] {
			largest = use
		}
	}
	rest := used
	err := config.EachSize(ctx, project, func(path string, bytes int64) {
		add(path, bytes)
		rest -= bytes
	})
	add("", rest)
	refuse := func(what, command string) error {
		return errs.LimitExceeded.Errorf("the project stores %s, and its quota is %s, so nothing was stored; %s takes %s, and an owner can free that with `%s`, "+
			"or have the operator raise --project-quota", sizeText(used), sizeText(config.Limit), what, sizeText(sizes[largest]), command).Because(errs.OverQuota)
	}
	r := &refusal{others: refuse(largest.Kind, largest.Command)}
	r.members = r.others
	if largest.Name != "" {
		r.members = refuse(largest.Kind+" ("+largest.Name+")", strings.ReplaceAll(largest.Command, "NAME", largest.Name))
	}
	return r, err
}
