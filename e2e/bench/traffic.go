package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/openshell/openshell/e2e/internal/harness"
)

const profileTemplate = `id: bench
display_name: Benchmark
credentials: [{name: key, env_vars: [` + keyVariable + `], auth_style: bearer}]
endpoints: [{host: ` + host + `, port: 443, protocol: rest, enforcement: enforce, access: read-only}]
binaries: [%q]
`

// inspected are the flags of `openshell run` under which requests are judged and get a key, and replies are masked.
var inspected = []string{"--policy", "inspect.yaml", "--provider", "bench"}

// A measure is what the client does in one run.
type measure struct {
	name, title, format string
	take                func(context.Context) (float64, error)
	// charted is the title of its panel, if it has one.
	charted string
}

var (
	connecting = measure{"connect", "New connection and request", "%.2f ms",
		func(ctx context.Context) (float64, error) { return latency(ctx, 500, true) }, "Time for a new TLS connection and a request (shorter is better)"}
	requesting = measure{"request", "Request on an open connection", "%.3f ms",
		func(ctx context.Context) (float64, error) { return latency(ctx, 2000, false) }, ""}
	flooding    = measure{"rate", "Requests/s, 16 connections", "%.0f", requestRate, "Requests a second on 16 connections (longer is better)"}
	downloading = measure{"bulk", "Bulk", "%.0f MB/s", bulkRate, ""}
	crowding    = measure{"crowd", "2,000 connections open at once, all served", "%.2f s", crowd, ""}

	measures = []measure{connecting, requesting, flooding, downloading, crowding}
)

func (m measure) compareWithPeers(ctx context.Context, s *site) (err error) {
	if err := provide(ctx, s.User, s.client); err != nil {
		return err
	}
	contenders := []contender{
		{"direct", []string{"env"}},
		{"openshell, inspected", slices.Concat([]string{s.openshell, "run"}, inspected, []string{"--"})},
		{"openshell, tls: skip", []string{s.openshell, "run", "--policy", "skip.yaml", "--"}},
	}
	// An inspected connection's one new handshake is classic, and the client's own is hybrid. This shows what that is worth.
	if m.name == connecting.name {
		contenders = slices.Insert(contenders, 1, contender{"direct, classic key exchange", []string{"env", "GODEBUG=tlsmlkem=0"}})
	}
	// The peers' own limits on connections are not what is measured.
	if m.name != crowding.name {
		squid, stop, startErr := startSquid(ctx, s.User)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, stop()) }()
		contenders = append(contenders, squid, contender{"srt, not inspected", s.srt.prefix})
	}
	ratios, err := m.compare(ctx, s.User, s.client, trafficRounds, contenders)
	if m.charted != "" {
		headline(m.charted, ratios...)
	}
	return err
}

func compareTraffic(ctx context.Context, user *harness.User, clientProgram string, rounds int, contenders []contender) error {
	for _, m := range []measure{connecting, requesting, flooding, downloading} {
		if _, err := m.compare(ctx, user, clientProgram, rounds, contenders); err != nil {
			return err
		}
	}
	return nil
}

// compare prints each contender's median, and returns its ratio to the first one's.
func (m measure) compare(ctx context.Context, user *harness.User, clientProgram string, rounds int, contenders []contender) ([]bar, error) {
	samples := make([][]float64, len(contenders))
	for range rounds {
		for i, c := range contenders {
			out, err := c.run(ctx, user, clientProgram, "client", m.name)
			if err != nil {
				return nil, err
			}
			var value float64
			if _, err := fmt.Sscan(string(out), &value); err != nil {
				return nil, fmt.Errorf("%s printed %q: %w", c.name, out, err)
			}
			samples[i] = append(samples[i], value)
		}
	}
	var ratios []bar
	table := newTable()
	fmt.Fprintf(table, "%s (median of %d)\t\n", m.title, rounds)
	for i, c := range contenders {
		ratios = append(ratios, bar{c.name, median(samples[i]) / median(samples[0])})
		fmt.Fprintf(table, "%s\t"+m.format+" (%.2fx)\n", c.name, median(samples[i]), ratios[i].ratio)
	}
	fmt.Fprintln(table)
	return ratios, table.Flush()
}

// provide makes the provider that [inspected] names, unless an earlier part has.
func provide(ctx context.Context, user *harness.User, clientProgram string) error {
	profile := filepath.Join(user.Project, "profile.yaml")
	if _, err := os.Stat(profile); err == nil {
		return nil
	}
	if err := os.WriteFile(profile, fmt.Appendf(nil, profileTemplate, clientProgram), 0o644); err != nil {
		return err
	}
	openshell := contender{"openshell", []string{"env", keyVariable + "=" + apiKey, filepath.Join(user.Bin, "openshell")}}
	_, err := openshell.run(ctx, user, "profile", "import", "-f", profile)
	if err == nil {
		_, err = openshell.run(ctx, user, "provider", "create", "--name", "bench", "--type", "bench", "--from-existing")
	}
	return err
}
