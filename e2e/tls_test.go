package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/testing/topology"
)

// selfSigned returns the files of a new certificate, and a configuration that trusts it.
func selfSigned(t *testing.T, template x509.Certificate) (certFile, keyFile string, trust *tls.Config) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template.NotAfter = time.Now().Add(time.Hour)
	cert, err := x509.CreateCertificate(rand.Reader, &template, &template, key.Public(), key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	certText := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	trust = &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AppendCertsFromPEM(certText)
	return tempFile(t, "cert.pem", string(certText)), tempFile(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))), trust
}

var forLoopback = x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}

func TestEveryPortServesTLS(t *testing.T) {
	t.Parallel()
	cert, key, trust := selfSigned(t, forLoopback)
	stranger, _, _ := selfSigned(t, forLoopback)
	config := topology.Config{TLS: trust, Args: []string{"--tls-cert", cert, "--tls-key", key, "--tls-ca", cert}}
	isolated(t, bothShapes, config, func(t *testing.T, p *Project) {
		p.CLI(t, "--tls-ca", cert, "run", "-e", `async (itx) => itx.streams.get("/tls").append({ type: "t" })`).OK(t)
		read, err := p.Via(1).Streams().Read(bounded(t), &streamsv1.ReadRequest{Namespace: p.ID, Path: "/tls"})
		require.NoError(t, err)
		assert.Len(t, read.GetEvents(), 1)

		p.CLI(t, "describe", "--tls-ca", stranger).Fails(t, "certificate")
		p.CLI(t, "describe", "--url", "http://"+p.Gateway.HTTP).Fails(t, "UNAVAILABLE")
		for _, process := range p.Deployment.Running("streams") {
			if p.Deployment.Shape != topology.Single {
				conn, err := tls.Dial("tcp", process.Cluster, &tls.Config{RootCAs: trust.RootCAs, NextProtos: []string{"h2"}})
				require.NoError(t, err)
				require.NoError(t, conn.Close())
			}
		}
	})
}

func TestAFoldersServerRenewsItsCertificate(t *testing.T) {
	t.Parallel()
	cert, key, _ := selfSigned(t, x509.Certificate{DNSNames: []string{"*.example.com"}})
	f := newFolder(t)
	_, url := f.serve(t, "--tls-cert", cert, "--tls-key", key)
	f.cli(t, "describe").OK(t)

	newCert, newKey, trust := selfSigned(t, forLoopback)
	require.NoError(t, os.Rename(newCert, cert))
	require.NoError(t, os.Rename(newKey, key))
	eventually(t, func(c *assert.CollectT) {
		conn, err := tls.Dial("tcp", strings.TrimPrefix(url, "https://"), trust)
		require.NoError(c, err)
		require.NoError(c, conn.Close())
	})
}
