package stored

import (
	"cmp"
	"context"
	"io/fs"
	"slices"
	"strings"

	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// commitOf returns the commit that code is built from now, or "" if it is inline.
func (r *Runtime) commitOf(ctx context.Context, code *Code) (string, error) {
	source := code.Address.GetSource()
	if source.GetRepo() == "" {
		return "", nil
	}
	return r.config.Sources.Resolve(ctx, code.Home, code.Installer, source.GetRepo(), source.GetCommit())
}

// Check returns an error unless code builds, has its export, and may open its state.
func (r *Runtime) Check(ctx context.Context, code *Code) error {
	err := r.CheckSource(ctx, code)
	if err == nil && code.stateful() {
		_, err = r.openStorage(ctx, code)
	}
	return err
}

// CheckSource is [Runtime.Check] without the check of who may open an object's state.
func (r *Runtime) CheckSource(ctx context.Context, code *Code) error {
	commit, err := r.commitOf(ctx, code)
	if err == nil {
		_, err = r.build(ctx, code, commit)
	}
	return err
}

func (r *Runtime) build(ctx context.Context, code *Code, commit string) (*sandbox.Bundle, error) {
	source := code.Address.GetSource()
	modules := sandbox.Modules{Digest: commit, Read: func(name string) ([]byte, error) {
		return r.config.Sources.ReadFile(ctx, code.Home, code.Installer, source.GetRepo(), commit, name)
	}}
	modules.Main, modules.Minify, modules.Externals = cmp.Or(source.GetMainModule(), source.GetPath()), source.GetBundle().GetMinify(), source.GetBundle().GetExternals()
	if commit == "" {
		var err error
		if modules.Read, err = inline(source.GetModules()); err != nil {
			return nil, err
		}
		modules.Digest = source.GetModules()
	}
	bundle, err := r.config.Sandbox.Bundle(ctx, code.Home.GetProject(), modules)
	if err != nil {
		return nil, err
	}
	if export := exportOf(code.Address); !slices.Contains(bundle.Exports, export) {
		return nil, errs.BadRequest.Errorf("the module %q has no export %.100q; it exports %.500s", modules.Main, export, cmp.Or(strings.Join(bundle.Exports, ", "), "nothing"))
	}
	return bundle, nil
}

func inline(modules string) (read func(name string) ([]byte, error), err error) {
	var texts map[string]string
	if value.Value(modules).Decode(&texts) != nil {
		return nil, errs.BadRequest.Errorf("source.modules must be an object of each module's text by its name")
	}
	return func(name string) ([]byte, error) {
		for _, spelling := range []string{name, "./" + name, "/" + name} {
			if text, ok := texts[spelling]; ok {
				return []byte(text), nil
			}
		}
		return nil, fs.ErrNotExist
	}, nil
}
