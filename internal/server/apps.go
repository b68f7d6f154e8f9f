package server

import (
	"context"
	"fmt"

	"github.com/itx/itx/internal/names/apphost"
)

// DefaultHTTPPort is where `itx serve` answers unless it is told otherwise.
const DefaultHTTPPort = 7410

// findApps works out where exposed capabilities are served. Without --apps-url, only a gateway has a default.
func (s *Server) findApps(context.Context) (err error) {
	pattern := s.config.AppsURL
	if pattern == "" && s.config.runs(Gateway) {
		scheme, port := "http", uint16(DefaultHTTPPort)
		if s.tls != nil {
			scheme = "https"
		}
		if s.http != nil {
			port = addressOf(s.http).Port()
		}
		pattern = fmt.Sprintf("%s://*.localhost:%d", scheme, port)
	}
	if pattern == "" {
		return nil
	}
	if s.apps, err = apphost.Parse(pattern); err != nil {
		return fmt.Errorf("--apps-url: %w", err)
	}
	return nil
}
