package setup

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/text/setupfile"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/capability"
)

const (
	subscriptionsSection = "subscriptions"
	schedulesSection     = "schedules"
	hooksSection         = "hooks"
)

// onStream returns a kind whose things are named by a stream and a key.
func onStream(section string, k *kind) *kind {
	k.sections, k.step = []string{section}, connecting
	k.name = func(_ context.Context, it *item) (string, error) {
		stream, err := it.in.stream(it.given.Text("stream"))
		return stream + "#" + it.given.Text("key"), inField("stream", err)
	}
	k.unique = func(it *item) string { return streampath.Join(it.in.where.GetBase(), it.name) }
	return k
}

// streamAndKey returns the path of the stream of a subscription or a schedule, and its key.
func streamAndKey(s *scope, name string) (path, key string) {
	stream, key, _ := strings.Cut(name, "#")
	return streampath.Join(s.where.GetBase(), stream), key
}

// streamFields returns the fields of the request that puts a subscription or a schedule.
func (it *item) streamFields() object {
	path, _ := streamAndKey(it.in, it.name)
	return without(it.fields(object{"namespace": it.in.id(), "path": path}), "stream")
}

type installedStream = streamsv1.ReadInstalledResponse_Stream

// installedStreams returns the streams on which the context may have what the plan needs of a section.
func installedStreams(ctx context.Context, s *scope, section string) ([]*installedStream, error) {
	read := func(paths []string, after string) ([]*installedStream, error) {
		reply, err := s.plan.tree.Journal.ReadInstalled(ctx, &streamsv1.ReadInstalledRequest{Namespace: s.plan.root.id(), Paths: paths, After: after})
		return reply.GetStreams(), err
	}
	if s.plan.exporting {
		return shared(s, "installed", func() ([]*installedStream, error) {
			return pages((*installedStream).GetPath, func(after string) ([]*installedStream, error) { return read(nil, after) })
		})
	}
	names := s.recorded(section)
	for _, it := range s.items {
		if it.is(section) {
			names = append(names, it.name)
		}
	}
	for i, name := range names {
		names[i], _ = streamAndKey(s, name)
	}
	return read(slices.Compact(slices.Sorted(slices.Values(names))), "")
}

// addInstalled adds a subscription or a schedule to what the context has, if it is the context's or the set-up names it.
func addInstalled(s *scope, current map[string]object, section, path string, installer *itxv1.Envelope, o object) {
	o["stream"] = s.relative(path)
	name := o.Text("stream") + "#" + o.Text("key")
	switch own := installer.GetOrigin().GetContext() == s.id(); {
	case own && auth.IsConfined(installer.GetGrant()):
		o[undeclarable] = "confined code set it"
		current[name] = o
	case own:
		current[name] = o
	case s.declares(section, name):
		o["context"] = installer.GetOrigin().GetContext()
		current[name] = o
	}
}

func subscriptionsKind() *kind {
	return onStream(subscriptionsSection, &kind{
		prepare: prepareSubscription, check: checkSubscription,
		read: func(ctx context.Context, s *scope) (map[string]object, error) {
			streams, err := installedStreams(ctx, s, subscriptionsSection)
			current := map[string]object{}
			for _, stream := range streams {
				for _, record := range stream.GetSubscriptions() {
					if record.GetInstaller().GetOrigin().GetContext() != s.id() && s.plan.exporting {
						continue
					}
					o := fromAPI(subscriptionsSection, record.GetSubscription())
					receiver := o.Object("receiver")
					if localize(s, receiver, "secret"); record.GetOwnsSecret() {
						delete(receiver, "secret")
					}
					spellReceiver(s, receiver)
					addInstalled(s, current, subscriptionsSection, stream.GetPath(), record.GetInstaller(), o)
				}
			}
			return current, err
		},
		remove: func(ctx context.Context, it *item) error {
			path, key := streamAndKey(it.in, it.name)
			return errOf(it.in.plan.streams.Unsubscribe(ctx, &streamsv1.UnsubscribeRequest{Namespace: it.in.id(), Path: path, Key: key}))
		},
	})
}

// spellReceiver makes a receiver's absolute paths relative, where they lie under the context.
func spellReceiver(s *scope, receiver object) {
	if path := receiver.Text("stream"); path != "" {
		receiver["stream"] = s.relative(path)
	}
	if name, ok := strings.CutPrefix(receiver.Text("agent"), s.where.GetBase()+"/agents/"); ok && !agentpath.Is("/"+name) {
		receiver["agent"] = name
	}
}

func prepareSubscription(_ context.Context, it *item) (err error) {
	s, receiver := it.in, it.wanted.Object("receiver")
	it.wanted["stream"], _, _ = strings.Cut(it.name, "#")
	it.wanted, it.extra = without(it.wanted, "start"), only(it.wanted, "start")
	if ref := receiver.Text("stream"); ref != "" {
		if receiver["stream"], err = s.stream(ref); receiver["stream"] == it.wanted["stream"] {
			return errs.BadRequest.Errorf("receiver.stream: the subscription would feed itself")
		}
	} else if ref := receiver.Text("agent"); ref != "" {
		receiver["agent"], err = agentpath.Resolve(ref, s.where.GetBase())
	}
	spellReceiver(s, receiver)
	return inField("receiver", err)
}

func checkSubscription(ctx context.Context, it *item) error {
	s, fields := it.in, it.streamFields()
	if it.action == create {
		maps.Copy(fields, it.extra) // A changed one keeps its cursor.
	}
	request, err := putBy(it, s.plan.streams.Subscribe, fields)
	if err == nil {
		_, err = s.plan.tree.Journal.CheckInstall(ctx, &streamsv1.CheckInstallRequest{Subscription: request})
	}
	switch to := request.GetReceiver(); {
	case err != nil:
		return err
	case to.GetRun() != "":
		return inField("receiver", checkInherits(ctx, s, "runs", "start"))
	case to.GetStream() != "":
		return inField("receiver.stream", checkAppend(ctx, s, streampath.Join(s.where.GetBase(), to.GetStream())))
	case to.GetWebhook() == "":
		return nil
	case to.GetSecret() != "":
		return cmp.Or(inField("receiver.secret", checkSecret(ctx, s, to.GetSecret())), inField("receiver.webhook", checkInherits(ctx, s, capability.Fetch)))
	case !setupfile.Same(it.current.Object("receiver"), it.wanted.Object("receiver")):
		return errs.BadRequest.Errorf("receiver.webhook needs secret, the path of the key that signs it; a key that itx made could be shown to no one")
	}
	return nil
}

// checkInherits returns an error if a narrowing will keep the context from a default.
func checkInherits(ctx context.Context, s *scope, path ...string) error {
	return errOf(s.plan.futureRules().Admit(ctx, future{s}, auth.Installed(s.plan.grant, s.plan.root.id()), path))
}

func checkAppend(ctx context.Context, s *scope, path string) error {
	return cmp.Or(streampath.CheckWritable(path), checkInherits(ctx, s, "streams", path, "append"))
}

func schedulesKind() *kind {
	return onStream(schedulesSection, &kind{
		prepare: func(_ context.Context, it *item) error {
			it.wanted["stream"], _, _ = strings.Cut(it.name, "#")
			if it.wanted["at"] == nil {
				return nil
			}
			at, err := time.Parse(time.RFC3339, it.wanted.Text("at"))
			if it.wanted["at"] = at.UTC().Format(time.RFC3339Nano); err != nil {
				return errs.BadRequest.Errorf("at: must be a time with its zone, such as 2030-01-31T09:00:00Z")
			}
			return nil
		},
		read: func(ctx context.Context, s *scope) (map[string]object, error) {
			streams, err := installedStreams(ctx, s, schedulesSection)
			current := map[string]object{}
			for _, stream := range streams {
				for _, record := range stream.GetSchedules() {
					if record.GetInstaller().GetOrigin().GetContext() != s.id() && s.plan.exporting {
						continue
					}
					o := fromAPI(schedulesSection, record.GetSchedule())
					if o["cron"] == nil {
						o["at"] = record.GetSchedule().GetNextAt().AsTime().Format(time.RFC3339Nano)
					}
					addInstalled(s, current, schedulesSection, stream.GetPath(), record.GetInstaller(), o)
				}
			}
			return current, err
		},
		check: func(ctx context.Context, it *item) error {
			request, err := putBy(it, it.in.plan.streams.Schedule, it.streamFields())
			if err != nil {
				return err
			}
			check := func(schedule *streamsv1.ScheduleRequest) error {
				return errOf(it.in.plan.tree.Journal.CheckInstall(ctx, &streamsv1.CheckInstallRequest{Schedule: schedule}))
			}
			return cmp.Or(
				inField("event", check(&streamsv1.ScheduleRequest{Event: request.GetEvent()})),
				inField("cron", check(request)),
				inField("stream", checkAppend(ctx, it.in, request.GetPath())),
			)
		},
		remove: func(ctx context.Context, it *item) error {
			path, key := streamAndKey(it.in, it.name)
			return errOf(it.in.plan.streams.Unschedule(ctx, &streamsv1.UnscheduleRequest{Namespace: it.in.id(), Path: path, Key: key}))
		},
	})
}

// hasPassed reports whether a schedule is for one time, which is over.
func hasPassed(it *item) bool {
	at, err := time.Parse(time.RFC3339, it.wanted.Text("at"))
	return err == nil && at.Before(time.Now())
}

func hooksKind() *kind {
	return &kind{
		sections: []string{hooksSection}, step: connecting,
		prepare: func(_ context.Context, it *item) (err error) {
			it.wanted["stream"], err = it.in.stream(it.wanted.Text("stream"))
			return inField("stream", err)
		},
		read: func(ctx context.Context, s *scope) (map[string]object, error) {
			all, err := pages((*egressv1.Hook).GetName, func(after string) ([]*egressv1.Hook, error) {
				page, err := s.plan.hooks.ListHooks(ctx, &egressv1.ListHooksRequest{Ref: s.id(), After: after})
				return page.GetHooks(), err
			})
			current := map[string]object{}
			for _, hook := range all {
				o := fromAPI(hooksSection, hook)
				localize(s, o.Object("verify"), "secret")
				o["stream"], current[hook.GetName()] = s.relative(hook.GetStream()), o
			}
			return current, err
		},
		check: func(ctx context.Context, it *item) error {
			s := it.in
			request, err := putBy(it, s.plan.hooks.CreateHook, it.fields(object{"ref": s.id(), "name": it.name}))
			if err != nil {
				return err
			}
			return cmp.Or(
				inField("stream", streampath.CheckWritable(streampath.Join(s.where.GetBase(), request.GetStream()))),
				inField("verify.secret", checkSecret(ctx, s, request.GetVerify().GetSecret())),
			)
		},
		remove: func(ctx context.Context, it *item) error {
			return errOf(it.in.plan.hooks.DeleteHook(ctx, &egressv1.DeleteHookRequest{Ref: it.in.id(), Name: it.name}))
		},
	}
}
