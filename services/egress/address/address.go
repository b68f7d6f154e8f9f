// Package address judges where egress may connect.
package address

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/itx/itx/internal/names/ident"
)

// An Allowance opens a range that is not public, for one project or for all.
type Allowance struct {
	// Project is an id or a slug, or empty for all projects.
	Project string
	Range   netip.Prefix
}

// ParseAllowance reads "[PROJECT=]CIDR". An address alone stands for itself.
func ParseAllowance(text string) (Allowance, error) {
	var a Allowance
	cidr := strings.TrimSpace(text)
	if project, rest, ok := strings.Cut(cidr, "="); ok {
		a.Project, cidr = strings.TrimSpace(project), strings.TrimSpace(rest)
		if kind := ident.Parse(a.Project).Kind; kind != ident.KindProject && kind != ident.KindGlobal && ident.CheckSlug(a.Project) != nil {
			return a, fmt.Errorf("the egress allowance %q must have a project's id or slug before its =", text)
		}
	}
	if addr, err := netip.ParseAddr(cidr); err == nil {
		cidr = fmt.Sprintf("%s/%d", addr.Unmap(), addr.Unmap().BitLen())
	}
	prefix, err := netip.ParsePrefix(cidr)
	if err != nil {
		return a, fmt.Errorf(`the egress allowance %q must be [PROJECT=]CIDR, such as "127.0.0.1/32" or "acme=10.0.0.0/8"`, text)
	}
	a.Range = prefix.Masked()
	return a, nil
}

func prefixes(texts ...string) (parsed []netip.Prefix) {
	for _, text := range texts {
		parsed = append(parsed, netip.MustParsePrefix(text))
	}
	return parsed
}

var (
	// special are the ranges that lead to no public host, within IPv4 and IPv6's global unicast.
	special = prefixes(
		"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12",
		"192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24",
		"203.0.113.0/24", "224.0.0.0/3",
		"168.63.129.16/32", // Azure's host agent, which has a public address
		"2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20",
	)
	globalUnicast = netip.MustParsePrefix("2000::/3")
	nat64         = netip.MustParsePrefix("64:ff9b::/96")
)

// Permitted reports whether an address is public or in one of the allowed ranges. An IPv6 address that
// stands for an IPv4 one is judged as that.
func Permitted(addr netip.Addr, allowed []netip.Prefix) bool {
	addr = addr.WithZone("").Unmap()
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	has := func(p netip.Prefix) bool { return p.Contains(addr) }
	if !addr.IsValid() || addr.IsUnspecified() { // The kernel treats the unspecified address as loopback.
		return false
	}
	return slices.ContainsFunc(allowed, has) || (addr.Is4() || has(globalUnicast)) && !slices.ContainsFunc(special, has)
}
