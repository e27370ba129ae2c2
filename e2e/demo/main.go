// Command demo shows a denial, its draft, an approval and a live policy change, with the real
// programs, pip and curl, on a private network with its own package server.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/openshell/openshell/e2e/internal/harness"
	"github.com/openshell/openshell/e2e/internal/testnet"
)

const starter = `version: 1
network_policies:
  python_install:
    endpoints:
      - host: pkg.example.com
        port: 443
        protocol: rest
        enforcement: enforce
        access: read-only
    binaries:
      - path: %s
      - path: /usr/bin/curl
`

// The demo fails unless each step ends as it says, and prints what it should.
var steps = []struct {
	says, command string
	fails         bool
	prints        string
}{
	{
		says: "A sandbox with no rules. The gateway starts by itself.",
		command: "openshell sandbox create --name work --detach \\\n" +
			"    --env PIP_INDEX_URL=https://pkg.example.com/simple --env PIP_RETRIES=1 --env PIP_DISABLE_PIP_VERSION_CHECK=1",
	},
	{"Every connection is denied.", "openshell sandbox exec work -- pip install --target lib demo", true, "403"},
	{"The log says which program wanted what.", "openshell logs work --since 5m --source sandbox", false, "[policy:- engine:opa]"},
	{"The denial has become a draft rule, and Z3 has checked it.", "openshell rule get work", false, "no new findings"},
	{"", "openshell rule approve-all work", false, "1 chunk(s) approved"},
	{"It works now, with no restart.", "openshell sandbox exec work -- pip install --target lib demo", false, "Successfully installed demo"},
	{"A policy of your own can say more: Python and curl may only read from that host.", "cat starter.yaml", false, "read-only"},
	{"", "openshell policy set work --policy starter.yaml --wait", false, "loaded"},
	{"Writing is refused, by the second gate.", "openshell sandbox exec work -- curl -sS -X POST https://pkg.example.com/", false, `"policy_denied"`},
	{"", "openshell logs work --since 5m --source sandbox | grep HTTP:", false, "HTTP:POST [MED] DENIED"},
}

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: demo FOLDER-OF-THE-PROGRAMS (or run `make demo`)")
		os.Exit(2)
	}
	if inside, status := testnet.Enter(); !inside {
		os.Exit(status)
	}
	if err := play(context.Background(), os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func play(ctx context.Context, bin string) (err error) {
	user, err := harness.NewUser(bin)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, user.Close(ctx)) }()
	python, err := filepath.EvalSymlinks("/usr/bin/python3")
	if err != nil {
		return err
	}
	if err := errors.Join(
		user.Network.Serve("pkg.example.com", testnet.PackageIndex()),
		os.WriteFile(filepath.Join(user.Project, "starter.yaml"), fmt.Appendf(nil, starter, python), 0o644),
	); err != nil {
		return err
	}

	for _, step := range steps {
		if step.says != "" {
			fmt.Printf("\n# %s\n", step.says)
		}
		fmt.Printf("$ %s\n", step.command)
		var printed bytes.Buffer
		cmd := user.Command(ctx, "/bin/sh", "-c", step.command)
		cmd.Stdout = io.MultiWriter(os.Stdout, &printed)
		cmd.Stderr = cmd.Stdout
		if err := cmd.Run(); (err != nil) != step.fails {
			return fmt.Errorf("that step ended with %s", cmd.ProcessState)
		}
		if !strings.Contains(printed.String(), step.prints) {
			return fmt.Errorf("that step should have printed %q", step.prints)
		}
	}
	fmt.Println("\nThat was all on a private network, now gone. Try it yourself: bin/openshell run -- bash")
	return nil
}
