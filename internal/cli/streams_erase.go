package cli

import (
	"context"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
)

func streamsTrim(a *app) *cobra.Command {
	return a.client("trim STREAM OFFSET", "Erase the events before an offset, or with now all of them", func(ctx context.Context, s session, args []string) error {
		stream := s.here.Stream(args[0])
		before, err := parseOffset(ctx, stream, args[1])
		if err != nil {
			return err
		}
		if args[1] == "now" {
			before++
		}
		erased, err := stream.Trim(ctx, before)
		return a.finish(err, &streamsv1.TrimResponse{Erased: erased}, "erased %d events of %s", erased, args[0])
	})
}

func streamsDelete(a *app) *cobra.Command {
	return a.verb("delete STREAM", "Erase a stream with its subscriptions and schedules", "deleted", func(ctx context.Context, s session, args []string) error {
		return s.here.Stream(args[0]).Delete(ctx)
	})
}

func streamsRetain(a *app) *cobra.Command {
	return a.client("retain STREAM AGE", "Erase a stream's events at an age such as 30d or 12h, or keep them forever", func(ctx context.Context, s session, args []string) error {
		age, err := parseKept(args[1])
		if err == nil {
			err = s.here.Stream(args[0]).SetRetention(ctx, age)
		}
		return a.finish(err, &streamsv1.SetRetentionResponse{}, "%s keeps its events: %s", args[0], args[1])
	})
}

func historyCommand(a *app) *cobra.Command {
	keep := a.client("keep AGE", "Erase history at an age such as 90d, or keep it forever", func(ctx context.Context, s session, args []string) error {
		age, err := parseKept(args[0])
		if err != nil {
			return err
		}
		reply, err := s.registry.Configure(ctx, &registryv1.ConfigureRequest{Ref: s.here.Ref(), Settings: &registryv1.Settings{HistoryDays: new(age.Hours() / 24)}})
		return a.finish(err, reply, "the project keeps its history: %s", args[0])
	})
	var olderThan string
	erase := a.client("erase", "Erase the history that is older than an age, now", func(ctx context.Context, s session, _ []string) error {
		age, err := parseAge(olderThan)
		if err != nil {
			return err
		}
		reply, err := s.registry.EraseHistory(ctx, &registryv1.EraseHistoryRequest{Ref: s.here.Ref(), OlderThanMs: new(age.Milliseconds())})
		return a.finish(err, reply, "erased the history that was older than %s", olderThan)
	})
	erase.Flags().StringVar(&olderThan, "older-than", "", "an `age` such as 7d or 12h; 0s erases all that has settled")
	_ = erase.MarkFlagRequired("older-than") // The flag exists.
	return group("history", "Erase a project's settled runs and approvals, and its logs", keep, erase)
}

// parseKept reads how long something is kept: an age, or "forever", which is zero.
func parseKept(text string) (time.Duration, error) {
	if text == "forever" {
		return 0, nil
	}
	age, err := parseAge(text)
	if err == nil && age < time.Millisecond {
		err = client.BadRequest.Errorf("the age %q keeps nothing; give a longer one, or forever", text)
	}
	return age, err
}

// parseAge reads a duration, which may also be a number of days such as "30d".
func parseAge(text string) (time.Duration, error) {
	hours, scale := text, time.Duration(1)
	if days, ok := strings.CutSuffix(text, "d"); ok {
		hours, scale = days+"h", 24
	}
	age, err := time.ParseDuration(hours)
	if err != nil || age < 0 || age > math.MaxInt64/scale {
		return 0, client.BadRequest.Errorf("%.40q is not an age such as 30d, 12h or 90s", text)
	}
	return age * scale, nil //nolint:durationcheck // The scale is a count.
}
