package openapi

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi2"
	"github.com/getkin/kin-openapi/openapi2conv"
	"github.com/getkin/kin-openapi/openapi3"
	"go.yaml.in/yaml/v4"

	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/errs"
)

// A document is what a mount needs of an OpenAPI document of any version.
type document struct {
	*openapi3.T
	security security
	warnings warnings
}

// load reads a document as one of OpenAPI 3, with its references resolved. read gets the files that it refers to.
func load(text []byte, location *url.URL, read func(*url.URL) ([]byte, error)) (doc *document, err error) {
	root, err := parse(text)
	if err != nil {
		return nil, err
	}
	swagger := strings.HasPrefix(textAt(root, "swagger"), "2")
	if !swagger && !strings.HasPrefix(textAt(root, "openapi"), "3.") {
		return nil, errs.BadRequest.Errorf(`the document is not one of OpenAPI 2 or 3: its top must have "openapi": "3.x.y" or "swagger": "2.0"`)
	}
	doc = new(document)
	c := &cleaner{swagger: swagger, doc: doc, files: newFiles(root, location, read), cleaned: map[*yaml.Node]cleaned{}, hoisted: map[*yaml.Node]string{}}
	clean, err := c.document(c.files.main)
	if err != nil {
		return nil, err
	}

	defer func() {
		if panicked := recover(); panicked != nil { // The parser trusts some of its input.
			doc, err = nil, errs.BadRequest.Errorf("the document is not valid: %.200s", fmt.Sprint(panicked))
		}
	}()
	if swagger {
		var old openapi2.T
		if err = old.UnmarshalJSON(appendJSON(nil, clean)); err == nil {
			doc.T, err = openapi2conv.ToV3(&old)
		}
	} else if err = clean.Decode(&doc.T); err == nil {
		err = openapi3.NewLoader().ResolveRefsIn(doc.T, nil)
	}
	if err != nil {
		return nil, errs.BadRequest.Errorf("the document is not valid: %.500s", err.Error())
	}
	return doc, nil
}

// maxWarnings is how many warnings of each kind are kept.
const maxWarnings = 25

// warnings says what of a document could not be used.
type warnings struct {
	// lost are about operations that are left out, and loose about parts that are not checked or shown.
	lost, loose []error
	more        int
}

// add keeps a warning in one of the lists. It is made only if there is room, since naming a place takes a search.
func (w *warnings) add(list *[]error, warning func() error) {
	if len(*list) < maxWarnings {
		*list = append(*list, warning())
	} else {
		w.more++
	}
}

func (w *warnings) texts() (texts []string) {
	for _, warning := range slices.Concat(w.lost, w.loose) {
		texts = append(texts, naming.Clip(warning.Error(), 400))
	}
	if w.more > 0 {
		texts = append(texts, fmt.Sprintf("and %d more", w.more))
	}
	return texts
}
