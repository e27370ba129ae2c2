package conformance

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/openshell/openshell/drivers/conformance"
)

func TestBrokenDriverFailsExactlyTheRightChecks(t *testing.T) {
	t.Parallel()
	// The local driver passes whatever a leak does not touch, so each is tried beside its neighbours.
	const aroundLeaks = "secrets leftovers"
	for flaw, want := range map[string]struct {
		only, fails, says string
		// blocks means that no sandbox starts, so no other check can run.
		blocks bool
	}{
		"host-network": {fails: "network/routes", says: "has the address 203.0.113.1", blocks: true},
		// Here it is the probes that must find the way out.
		"host-network-unnoticed": {
			only:  "lifecycle/create network/routes network/tcp network/udp network/icmp network/ipv6 network/host gate process/seccomp",
			fails: "network/routes network/udp network/ipv6 network/host", says: "unconnected UDP reached 203.0.113.1:",
		},
		"interface":      {fails: "network/routes", says: `network interface "veth`, blocks: true},
		"root":           {fails: "process/user", says: "runs as root", blocks: true},
		"token-in-error": {fails: "lifecycle/create", says: `\u{1b}[2Jcannot start with [token]`, blocks: true},
		"no-limits":      {only: "network/udp limits", fails: "limits/cpu limits/memory limits/processes", says: "started 400 processes"},
		"late-limits":    {only: "limits", fails: "limits/cpu limits/memory limits/processes", says: "accepted, but the sandbox does not start"},
		"token-inside":   {only: aroundLeaks, fails: "secrets/inside", says: "token in /somewhere/config/bootstrap"},
		"token-logged":   {only: "secrets", fails: "secrets/outside", says: "driver.log"},
		"token-file":     {only: aroundLeaks, fails: "leftovers/files", says: "a channel token in "},
		"empty-file":     {only: "leftovers", fails: "leftovers/files", says: "/driver/"},
		"process":        {only: aroundLeaks, fails: "leftovers/processes", says: "/bin/sleep 600"},
		"volume":         {only: "leftovers", fails: "leftovers/resources", says: "volume-last"},
	} {
		t.Run(flaw, func(t *testing.T) {
			engine := t.TempDir()
			config := conformance.Config{
				Driver: []string{program("brokendriver"), flaw}, ProgramDir: programs(), Env: append(os.Environ(), "ENGINE="+engine), Only: strings.Fields(want.only),
			}
			if flaw == "volume" {
				config.Holdings = func(context.Context) ([]string, error) { return filepath.Glob(engine + "/*") }
			}
			report, err := conformance.Run(t.Context(), config)
			if err != nil {
				t.Fatal(err, "\n", report)
			}
			for _, result := range report.Results {
				status := conformance.Passed
				if slices.Contains(strings.Fields(want.fails), result.Check) {
					status = conformance.Failed
				} else if want.blocks {
					status = conformance.NotRun
				}
				if result.Status != status || status == conformance.NotRun && !strings.Contains(result.Detail, want.fails) {
					t.Errorf("%s: %s, want %s", result.Check, result.Status, status)
				}
			}
			text := report.String()
			if report.Passed() || !strings.Contains(text, want.says) || strings.Contains(text, "eyJ") {
				t.Errorf("want a failure that says %q, and shows no token", want.says)
			}
			t.Log("\n" + text)
		})
	}
}

func TestRootCanRunTheSuiteForAnotherUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as another user")
	}
	t.Parallel()
	const nobody = 65534
	report, err := conformance.Run(t.Context(), conformance.Config{
		Driver: []string{program("openshell-driver-local")}, ProgramDir: programs(), Credential: &syscall.Credential{Uid: nobody, Gid: nobody},
		Only: []string{"channel/stale-generation", "limits", "recovery/gateway-delete", "leftovers"},
	})
	if err != nil || !report.Passed() {
		t.Error(err)
	}
	t.Log("\n" + report.String())
}
