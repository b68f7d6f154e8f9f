package telemetry

import (
	"fmt"
	"io"
	"log/slog"
)

// NewLog returns a logger. The level is "debug", "info", "warn" or "error", and the format is "text" or "json".
func NewLog(w io.Writer, level, format string) (*slog.Logger, error) {
	var least slog.Level
	if least.UnmarshalText([]byte(level)) != nil {
		return nil, fmt.Errorf("the log level must be debug, info, warn or error, not %q", level)
	}
	options := &slog.HandlerOptions{Level: least}
	switch format {
	case "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(w, options)), nil
	}
	return nil, fmt.Errorf("the log format must be text or json, not %q", format)
}
