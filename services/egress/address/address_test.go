package address_test

import (
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/services/egress/address"
)

func TestOnlyPublicAddressesArePermittedByDefault(t *testing.T) {
	for _, text := range strings.Fields(`
		0.0.0.0 0.1.2.3 10.0.0.1 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 127.255.255.254 169.254.0.1 169.254.169.254
		172.16.0.0 172.31.255.255 192.0.0.1 192.0.2.1 192.168.1.1 198.18.0.1 198.19.255.255 224.0.0.1 240.0.0.1 255.255.255.255 168.63.129.16
		:: ::1 ::2 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 100::1 2001::1 2001:db8::1 2002:7f00:1::
		fc00::1 fd00:ec2::254 fe80::1 fe80::1%eth0 fec0::1 ff02::1`) {
		assert.False(t, address.Permitted(netip.MustParseAddr(text), nil), text)
	}
	for _, text := range strings.Fields(`
		1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 169.253.255.255 172.15.255.255 172.32.0.0
		192.169.0.0 198.20.0.0 223.255.255.255 ::ffff:11.0.0.0 64:ff9b::11.0.0.0 2001:200::1 2600::1`) {
		assert.True(t, address.Permitted(netip.MustParseAddr(text), nil), text)
	}
	assert.False(t, address.Permitted(netip.Addr{}, nil))
}

func TestAnAllowanceOpensItsRangeAndNoMore(t *testing.T) {
	for _, c := range []struct{ allowance, project, opens, closed string }{
		{"10.1.2.3/16", "", "::ffff:10.1.200.1", "10.2.0.0"},
		{" acme = 127.0.0.1 ", "acme", "127.0.0.1", "127.0.0.2"},
		{"fd00::/8", "", "fd00::1", "fc00::1"},
		{"0.0.0.0/0", "", "192.168.0.1", "0.0.0.0"},
	} {
		a, err := address.ParseAllowance(c.allowance)
		require.NoError(t, err)
		assert.Equal(t, c.project, a.Project)
		assert.True(t, address.Permitted(netip.MustParseAddr(c.opens), []netip.Prefix{a.Range}), c.allowance)
		assert.False(t, address.Permitted(netip.MustParseAddr(c.closed), []netip.Prefix{a.Range}), c.allowance)
	}
	for _, text := range []string{"", "localhost", "10.0.0.0/33", "=10.0.0.0/8", "Not A Slug=10.0.0.0/8"} {
		_, err := address.ParseAllowance(text)
		assert.ErrorContains(t, err, strconv.Quote(text))
	}
}
