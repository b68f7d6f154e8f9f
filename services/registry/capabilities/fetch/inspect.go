package fetch

import (
	"context"
	"slices"
	"strings"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

// Inspect implements [capability.Inspector]. A shadow or an approval sends the request on under another
// grant, or from another context. So the caller's right to each secret is checked here, and each "~/x" is
// replaced by the path that names the same secret from anywhere.
func (f fetch) Inspect(ctx context.Context, _ []string, args []value.Value) ([]value.Value, error) {
	request, err := requestOf(args)
	if err != nil {
		return nil, err
	}
	caller := auth.From(ctx)
	confined := auth.IsConfined(caller.GetGrant()) || auth.IsConfined(auth.Author(caller).GetGrant())
	if confined && isStreamed(request) {
		if request, err = f.buffered(ctx, request); err != nil {
			return nil, err
		}
	}
	body, err := wholeBody(request)
	if err != nil {
		return nil, err
	}
	parts := placeholder.Request{URL: request.URL, Headers: request.Headers, Body: body}
	if hasHeader(request, capability.LiteralBody) || placeholder.IsSigned(request.Headers) {
		parts.Body = nil
	}

	var paths []string
	_, err = placeholder.Rewrite(parts, func(p placeholder.Placeholder) (string, error) {
		if confined || strings.HasPrefix(p.Path, "~") {
			paths = append(paths, p.Path)
		}
		return p.String(), nil
	})
	if err == nil && len(paths) > 0 {
		paths, err = f.resolve(ctx, &request, parts, paths)
	}
	if err == nil && confined {
		err = checkOtherReadings(request, paths)
	}
	return []value.Value{request.Value()}, err
}

// checkOtherReadings refuses a body that would name a secret that was not checked, if a shadow sent it on
// under other headers.
func checkOtherReadings(request value.Request, checked []string) error {
	body, err := wholeBody(request)
	for _, contentType := range []string{"application/json", "application/x-www-form-urlencoded"} {
		reading := placeholder.Request{Headers: [][2]string{{"content-type", contentType}}, Body: body}
		// Egress refuses a body that fails to be read this way.
		_, _ = placeholder.Rewrite(reading, func(p placeholder.Placeholder) (string, error) {
			if !slices.Contains(checked, p.Path) {
				err = errs.Forbidden.Errorf("the body names the secret %.100q where none can be filled in", p.Path).Because(placeholder.Reason)
			}
			return p.String(), nil
		})
	}
	return err
}

func (f fetch) buffered(ctx context.Context, request value.Request) (value.Request, error) {
	if hasHeader(request, "upgrade") {
		return request, errs.Forbidden.Errorf("confined code cannot open a connection through a shadow or a gate of fetch, which could not check it for secrets")
	}
	whole, err := f.sessions.Inline(ctx, request.Value())
	if err != nil {
		return request, err
	}
	return whole.Request()
}

// resolve checks that the caller may use the secrets at some paths. It rewrites the request's placeholders with their
// absolute paths, and returns those.
func (f fetch) resolve(ctx context.Context, request *value.Request, parts placeholder.Request, paths []string) ([]string, error) {
	slices.Sort(paths)
	paths = slices.Compact(paths)
	caller := auth.From(ctx)
	checked, err := f.vault.CheckSecrets(ctx, &egressv1.CheckSecretsRequest{Namespace: caller.GetOrigin().GetProject(), Caller: caller, Paths: paths})
	if err != nil || slices.Equal(paths, checked.GetResolved()) {
		return paths, err
	}
	spelled, err := placeholder.Rewrite(parts, func(p placeholder.Placeholder) (string, error) {
		if i, found := slices.BinarySearch(paths, p.Path); found {
			p.Path = checked.GetResolved()[i]
		}
		return p.String(), nil
	})
	request.URL, request.Headers = spelled.URL, spelled.Headers
	if len(parts.Body) > 0 {
		request.Body = value.OfBody(spelled.Body)
	}
	return checked.GetResolved(), err
}
