package proposal

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/openshell/openshell/policy"
)

// AdvisorHost is the name under which a supervisor serves its agent.
const AdvisorHost = "policy.local"

const (
	metadataHost = "metadata.google.internal"
	// Ports above this are the ones that systems hand out for a single connection.
	lastOrdinaryPort = 49152
)

// servicePorts are those of databases, caches and queues.
var servicePorts = []uint16{3306, 5432, 5672, 6379, 9200, 11211, 27017}

// A Flag is something about a rule's destination that a person should look at.
type Flag struct{ Kind, Note string }

// Forbidden says why nobody can approve the rule, or returns "".
func (r Rule) Forbidden() string {
	for _, e := range r.Endpoints {
		switch {
		case policy.IsAlwaysBlockedHost(e.Host) || e.Host == metadataHost:
			return e.Host + " is always blocked (loopback, link-local or cloud metadata), so no rule for it can be approved"
		case e.Host == AdvisorHost:
			return AdvisorHost + " is the advisor itself, which needs no rule and has only plain HTTP on port 80"
		case slices.ContainsFunc(e.Ports, policy.IsControlPlanePort):
			return "control-plane ports (2379, 2380, 6443, 10250 and 10255) are always blocked, so no rule for one can be approved"
		}
		for _, entry := range e.AllowedIPs {
			if _, err := policy.ParseAllowedIP(entry); err != nil {
				return fmt.Sprintf("allowed_ips: %v, so the rule cannot be approved", err)
			}
		}
	}
	return ""
}

// Flags lists what a person should look at, without repeats. The ranges are internal ones that count as public.
func (r Rule) Flags(public []netip.Prefix) (flags []Flag) {
	raise := func(kind, format string, args ...any) {
		if flag := (Flag{kind, fmt.Sprintf(format, args...)}); !slices.Contains(flags, flag) {
			flags = append(flags, flag)
		}
	}
	for _, e := range r.Endpoints {
		switch addr := hostOf(&e).Addr(); {
		case e.Host == "":
			raise("hostless", "An endpoint has no host, so it matches every host within its allowed_ips.")
		case strings.Contains(e.Host, "*"):
			raise("wildcard_host", "Host %s is a wildcard.", e.Host)
		case addr.IsValid() && policy.Classify(addr) == policy.Internal && !policy.IsPublic(addr, public):
			raise("private_destination", "Destination %s is a private address.", e.Host)
		case policy.IsGatewayAlias(e.Host):
			raise("private_destination", "Destination %s is the machine that runs the sandbox.", e.Host)
		}
		for _, entry := range e.AllowedIPs {
			prefix, err := policy.ParseAllowedIP(entry)
			excused := slices.ContainsFunc(public, func(p netip.Prefix) bool { return p.Bits() <= prefix.Bits() && p.Overlaps(prefix) })
			if err == nil && policy.MayBeInternal(prefix) && !excused {
				raise("private_allowed_ips", "allowed_ips entry %s includes private addresses.", prefix)
			}
		}
		for _, port := range e.Ports {
			if port > lastOrdinaryPort {
				raise("high_port", "Port %d is a high (ephemeral) port.", port)
			} else if slices.Contains(servicePorts, port) {
				raise("service_port", "Port %d is that of a database or similar service (%s).", port, services[port])
			}
		}
		if e.AllowUninspectedCredentials {
			raise("uninspected_credentials", "Traffic to %s may carry credentials without being inspected.", e.Host)
		}
	}
	return flags
}
