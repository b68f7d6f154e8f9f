package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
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

var forLoopback = x509.Certificate{Subject: pkix.Name{CommonName: "loopback"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}

func TestEveryPortServesTLS(t *testing.T) {
	t.Parallel()
	cert, key, trust := selfSigned(t, forLoopback)
	stranger, _, _ := selfSigned(t, forLoopback)
	api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer sk-over-tls-1234" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(api.Close)
	reference, err := url.Parse(nodeServer(t, "e2e/tools/everything.js"))
	require.NoError(t, err)
	tools := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(reference))
	t.Cleanup(tools.Close)
	config := topology.Config{
		TLS: trust, Args: append([]string{"--tls-cert", cert, "--tls-key", key, "--tls-ca", cert}, allowLoopback...), Env: []string{trustVariable(t, api)},
	}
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
		if p.Deployment.Shape == topology.Cluster {
			browse(t, p, "tls.test.js", "NODE_EXTRA_CA_CERTS="+cert, "API_URL="+api.URL, "MCP_URL="+tools.URL)
		}
	})
}

func TestAFoldersServerRenewsItsCertificate(t *testing.T) {
	t.Parallel()
	cert, key, _ := selfSigned(t, x509.Certificate{DNSNames: []string{"*.example.com"}})
	f := newFolder(t)
	_, address := f.serve(t, "--tls-cert", cert, "--tls-key", key)
	f.cli(t, "describe").OK(t)

	newCert, newKey, trust := selfSigned(t, forLoopback)
	require.NoError(t, os.Rename(newCert, cert))
	require.NoError(t, os.Rename(newKey, key))
	eventually(t, func(c *assert.CollectT) {
		conn, err := tls.Dial("tcp", strings.TrimPrefix(address, "https://"), trust)
		require.NoError(c, err)
		require.NoError(c, conn.Close())
	})
}
