package server

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"sync"
	"time"

	"github.com/itx/itx/internal/text/textfile"
)

// ClientTLS returns a configuration that trusts the certificates in a PEM file, or the system's if path is "".
func ClientTLS(path string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if path == "" {
		return config, nil
	}
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("--tls-ca: %w", err)
	}
	config.RootCAs = x509.NewCertPool()
	if !config.RootCAs.AppendCertsFromPEM([]byte(text)) {
		return nil, fmt.Errorf("--tls-ca: %s has no certificate in PEM", path)
	}
	return config, nil
}

// loadTLS returns the configurations for serving and for calling peers. Each is nil for plaintext.
func loadTLS(c *Config) (serving, calling *tls.Config, err error) {
	if c.TLS.Cert != "" {
		pair := &keyPair{config: c}
		if _, err := pair.get(nil); err != nil {
			return nil, nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		serving = &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: pair.get}
	}
	if c.TLS.Cert != "" || c.TLS.CA != "" {
		calling, err = ClientTLS(c.TLS.CA)
	}
	return serving, calling, err
}

// A keyPair is read again at most once a second, so that a renewed certificate needs no restart.
type keyPair struct {
	config *Config

	mu      sync.Mutex
	current *tls.Certificate
	readAt  time.Time
}

func (p *keyPair) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.readAt) < time.Second {
		return p.current, nil
	}
	p.readAt = time.Now()
	pair, err := p.config.TLS.readPair()
	switch {
	case err == nil:
		p.current = &pair
	case p.current == nil:
		return nil, err
	default:
		p.config.Log.Warn("the certificate cannot be read again, so the last one stays in use", "error", err)
	}
	return p.current, nil
}

func (f TLSFiles) readPair() (tls.Certificate, error) {
	cert, certErr := textfile.Read(f.Cert)
	key, keyErr := textfile.Read(f.Key)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair([]byte(cert), []byte(key))
}
