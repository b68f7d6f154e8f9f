package sandbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io/fs"
	"strings"
	"unicode/utf8"

	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/sandbox/compiler"
	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// The limits of what is bundled.
const (
	MaxBundledBytes = 8 << 20
	maxBundledFiles = 2000
)

// Modules are the source of stored code.
type Modules struct {
	compiler.BundleOptions
	// Digest is the same only for the same files.
	Digest string
	// Read returns a file, or fs.ErrNotExist. Its name has no first slash.
	Read func(name string) ([]byte, error)
}

// A Bundle is stored code that is ready to load. It must not be changed.
type Bundle = compiler.Bundle

// Bundle bundles modules, or returns the cached bundle. Its error is a BAD_REQUEST that names the file and
// the line, unless Read failed.
func (p *Pool) Bundle(ctx context.Context, project string, modules Modules) (*Bundle, error) {
	options := string(value.Of(modules.BundleOptions))
	key := cacheKey{project: project, filename: options, source: sha256.Sum256([]byte(modules.Digest)), bundle: true}
	if bundle, ok := p.compilers.lookup(key); ok {
		return bundle, nil
	}
	finder := &finder{read: modules.Read, files: map[string]string{}}
	text, err := p.compilers.produce(ctx, fair.Share{Project: project}, frame.Frame{Kind: frame.Bundle, Fields: []string{options}}, finder.answer)
	if err = cmp.Or(finder.failed, err); err != nil {
		return nil, err
	}
	bundle := new(Bundle)
	if err := value.Value(text).Decode(bundle); err != nil {
		return nil, err
	}
	p.compilers.store(key, bundle)
	return bundle, nil
}

// A finder gives a compiler the files of one bundle.
type finder struct {
	read   func(name string) ([]byte, error)
	files  map[string]string
	bytes  int
	failed error // an error of read's, which is not the source's fault
}

func (f *finder) answer(request frame.Frame) frame.Frame {
	file, err := f.find(request.Fields[0], request.Fields[1])
	if err != nil {
		return frame.Thrown(0, 0, errs.From(err))
	}
	return frame.Frame{Kind: frame.Return, Fields: []string{string(value.Of(file))}}
}

func (f *finder) find(importer, specifier string) (compiler.File, error) {
	for _, name := range compiler.Candidates(importer, specifier) {
		if text, ok := f.files[name]; ok {
			return compiler.File{Name: name, Text: text}, nil
		}
		if !fs.ValidPath(name) {
			continue
		}
		data, err := f.read(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			f.failed = err
			return compiler.File{}, err
		}
		f.bytes += len(data)
		if f.bytes > MaxBundledBytes || len(f.files) >= maxBundledFiles {
			return compiler.File{}, errs.BadRequest.Errorf("the modules are over the limit of %d files or %d MiB", maxBundledFiles, MaxBundledBytes>>20)
		}
		if !utf8.Valid(data) {
			return compiler.File{}, errs.BadRequest.Errorf("the file %q is not UTF-8; save it as that", name)
		}
		f.files[name] = string(data)
		return compiler.File{Name: name, Text: f.files[name]}, nil
	}
	if importer == "" || strings.HasPrefix(specifier, ".") {
		return compiler.File{}, errs.BadRequest.Errorf("there is no module %.200q", specifier)
	}
	return compiler.File{}, errs.BadRequest.Errorf("there is no module %.200q; bundle packages into the source before you provide it", specifier)
}
