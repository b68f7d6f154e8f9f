package secrets

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/scrub"
)

// A Secret is one version of a secret, decrypted. It is immutable.
type Secret struct {
	slot     *slot
	record   *egressv1.SecretRecord
	material *egressv1.Material
	openErr  error    // why the material could not be decrypted
	texts    sync.Map // of field to *Text
}

// A Text is what replaces a placeholder.
type Text struct {
	Plain string
	// Needle finds the text in a response.
	Needle *scrub.Secret
}

// Info returns what anyone may read of s, which may be nil. The caller must not change it.
func (s *Secret) Info() *egressv1.Secret {
	if s == nil {
		return nil
	}
	return s.record.GetSecret()
}

// Path returns the absolute path of s.
func (s *Secret) Path() string { return s.Info().GetAbsolutePath() }

// Names returns the paths by which a rule may name s: the absolute one, and the one that it was set at.
func (s *Secret) Names() []string { return []string{s.Path(), s.Info().GetPath()} }

// CheckOrigin returns an error unless s is pinned to an origin and could be decrypted.
func (s *Secret) CheckOrigin(origin string) error {
	if pins := s.Info().GetOrigins(); !slices.Contains(pins, origin) {
		return errs.Forbidden.Errorf("the secret %s is pinned to %s, and may not go to %s", s.Info().GetPath(), cmp.Or(strings.Join(pins, ", "), "no origin"), origin).Because(wrongOrigin)
	}
	return s.openErr
}

// CheckPlace returns an error unless s may go in a part of a request, such as [placeholder.Headers].
func (s *Secret) CheckPlace(place string) error {
	if places := s.Info().GetPlaces(); !slices.Contains(places, place) {
		return errs.Forbidden.Errorf("the secret %s may go only in a request's %s, and not in its %s; an owner can set it again with more places",
			s.Info().GetPath(), strings.Join(places, " or "), place).Because(wrongPlace)
	}
	return nil
}

// Text returns a dotted field of the material. For "" it returns all of it, or an OAuth secret's access token.
func (s *Secret) Text(field string) (*Text, error) {
	if known, ok := s.texts.Load(field); ok {
		return known.(*Text), nil
	}
	if s.Info().GetAws() != nil {
		if field != "" {
			return nil, errs.Forbidden.Errorf("the secret %s only signs, and none of its fields is sent", s.Info().GetPath()).Because(placeholder.Reason)
		}
		keys := awsCredentials(s.material.GetJson())
		known, _ := s.texts.LoadOrStore(field, &Text{Plain: AWSAlgorithm, Needle: scrub.Prepare(keys.SecretAccessKey, keys.SessionToken)})
		return known.(*Text), nil
	}
	plain := s.material.GetAccessToken()
	if field != "" || s.Info().GetRefresh() == nil {
		switch found := fieldOf(gjson.Parse(s.material.GetJson()), field); found.Type {
		case gjson.Null:
			return nil, errs.Forbidden.Errorf("the secret %s has no field %.100q", s.Info().GetPath(), field).Because(placeholder.Reason)
		case gjson.String:
			plain = found.Str
		default:
			plain = found.Raw
		}
	}
	known, _ := s.texts.LoadOrStore(field, &Text{plain, s.needleOf(field, plain)})
	return known.(*Text), nil
}

// fieldOf returns a dotted field of some JSON, or for "" all of it. It accepts only one spelling of
// an array index, so that callers cannot grow the cache of texts without bound.
func fieldOf(in gjson.Result, field string) gjson.Result {
	if field == "" {
		return in
	}
	for key := range strings.SplitSeq(field, ".") {
		index, _ := strconv.Atoi(key) // A key that is not a number fails the comparison below.
		if key == "" || in.Type != gjson.JSON || in.IsArray() && key != strconv.Itoa(index) {
			return gjson.Result{}
		}
		in = in.Get(gjson.Escape(key))
	}
	return in
}
