package storage

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"iter"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
)

// Installed is the record of a subscription or a schedule.
type Installed interface {
	proto.Message
	GetInstaller() *itxv1.Envelope
}

// PutInstalled sets a stream's own record, unless that is a nil pointer. Beside it go holds, which keep the stream's
// context and the installer's from expiring, and an entry under each token that it came through. Its name is its kind,
// a slash and its key.
func (b *Batch) PutInstalled(stream *Ref, name string, record Installed) {
	installer := record.GetInstaller()
	if installer == nil {
		return
	}
	b.PutOwn(stream, name, record)
	b.Put(stream.holdKey(name, stream.Path), nil)
	b.Put(stream.holdKey(name, installer.GetOrigin().GetBase()), nil)
	kind, key, _ := strings.Cut(name, "/")
	for _, entry := range stream.tokenKeys(name, installer) {
		b.Put(entry, processor.Record("", &streamsv1.Installation{Kind: kind, Path: stream.Path, Key: key}).GetValue())
	}
}

// DeleteInstalled undoes [Batch.PutInstalled] and [Batch.PutWeight].
func (b *Batch) DeleteInstalled(stream *Ref, name string, record Installed) {
	installer := record.GetInstaller()
	if installer == nil {
		return
	}
	b.Delete(stream.ownKey(name))
	if grant := installer.GetGrant(); auth.IsConfined(grant) {
		b.Delete(stream.weightKey(name, grant.GetRoot()))
	}
	b.Delete(stream.holdKey(name, stream.Path))
	b.Delete(stream.holdKey(name, installer.GetOrigin().GetBase()))
	for _, entry := range stream.tokenKeys(name, installer) {
		b.Delete(entry)
	}
}

// holderID stands for one of the stream's own records in the key of another record.
func (r *Ref) holderID(name string) string {
	hash := sha256.Sum256([]byte(streampath.Record(r.Path, name)))
	return hex.EncodeToString(hash[:12])
}

// holdKey returns the key of the hold that one of the stream's own records has on a path.
func (r *Ref) holdKey(name, path string) []byte {
	return recordKey(r.Namespace, streampath.Hold(path, r.holderID(name)))
}

// HeldStreams is [Reader.Streams] for the streams whose paths have a hold. They include each one that has a caller's
// subscription or schedule, and are usually few.
func (r Reader) HeldStreams(ctx context.Context, namespace, prefix, after string) iter.Seq2[Listed, error] {
	return func(yield func(Listed, error) bool) {
		held := map[string]bool{}
		err := r.Store.Scan(ctx, RecordRange(namespace, streampath.Holds("")), func(key, _ []byte) bool {
			if path := streampath.HeldPath(nameIn(namespace, key)); strings.HasPrefix(path, prefix) && path > after {
				held[path] = true
			}
			return true
		})
		if err != nil {
			yield(Listed{}, err)
			return
		}
		for _, path := range slices.Sorted(maps.Keys(held)) {
			state, err := r.State(ctx, new(RefOf(namespace, path)))
			if (state != nil || err != nil) && !yield(Listed{Path: path, State: state}, err) {
				return
			}
		}
	}
}

func tokenPrefix(tokenID string) string { return "installed-by/" + tokenID + "/" }

func (r *Ref) tokenKeys(name string, installer *itxv1.Envelope) (keys [][]byte) {
	for _, basis := range installer.GetGrant().GetBases() {
		if basis.GetTokenId() != "" {
			keys = append(keys, recordKey(r.Namespace, tokenPrefix(basis.GetTokenId())+r.holderID(name)))
		}
	}
	return keys
}

// InstalledBy returns the subscriptions and schedules that came through a token.
func (r Reader) InstalledBy(ctx context.Context, namespace, tokenID string) (all []*streamsv1.Installation, err error) {
	err = eachRecord(ctx, r, RecordRange(namespace, tokenPrefix(tokenID)), func(one *streamsv1.Installation) { all = append(all, one) })
	return all, err
}

// ShareBase returns the base of the context whose share of its project a confined root uses.
func ShareBase(root *itxv1.Scope) string { return cmp.Or(root.GetShareBase(), root.GetBase()) }

func weightPrefix(root *itxv1.Scope) string { return "weight" + ShareBase(root) + "#" }

func (r *Ref) weightKey(name string, root *itxv1.Scope) []byte {
	return recordKey(r.Namespace, weightPrefix(root)+r.holderID(name))
}

// PutWeight counts one of a stream's own records against the share of its installer, if that is confined.
func (b *Batch) PutWeight(stream *Ref, name string, record Installed, weight int64) {
	if grant := record.GetInstaller().GetGrant(); auth.IsConfined(grant) {
		b.Put(stream.weightKey(name, grant.GetRoot()), appendNumber(nil, weight))
	}
}

// Weight returns the sum of what [Batch.PutWeight] has counted against a confined root's share.
func (r Reader) Weight(ctx context.Context, namespace string, root *itxv1.Scope) (sum int64, err error) {
	err = r.Store.Scan(ctx, RecordRange(namespace, weightPrefix(root)), func(_, weight []byte) bool {
		sum += lastNumber(weight)
		return true
	})
	return sum, err
}
