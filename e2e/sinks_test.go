package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/openshell/openshell/internal/mtls/mtlstest"
	"github.com/openshell/openshell/internal/pgtest"
	"github.com/openshell/openshell/internal/testenv"
)

// collector returns what starts a real one, which writes each signal to a file of that name. With rotation, it buffers nothing.
func (w *world) collector() (start func() (kill func())) {
	program := filepath.Join(os.Getenv(buildVariable), "collector")
	if _, err := os.Stat(program); err != nil {
		testenv.Unavailable(w.t, "%s does not name the program in e2e/collector", collectorVariable)
	}
	config := w.write("collector.yaml", `
receivers: {otlp: {protocols: {http: {endpoint: "127.0.0.1:4318"}}}}
exporters:
  file/logs: {path: logs, rotation: {max_megabytes: 1000}}
  file/traces: {path: traces, rotation: {max_megabytes: 1000}}
service:
  telemetry: {metrics: {level: none}}
  pipelines: {logs: {receivers: [otlp], exporters: [file/logs]}, traces: {receivers: [otlp], exporters: [file/traces]}}`)
	return func() (kill func()) {
		_, kill = w.daemon("Everything is ready", program, "--config", config)
		return kill
	}
}

func (w *world) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(w.Project, name))
	return string(text)
}

func (w *world) awaitSinks() {
	w.eventually("every sink has caught up", func() bool {
		status := w.openshell("audit", "status", "-o", "json")
		return status.code == 0 && strings.Count(status.stdout, `"behind": 0`) == strings.Count(status.stdout, `"behind"`)
	})
}

func TestRealSinkGetsEveryEventThoughEachPartIsKilled(t *testing.T) {
	const total = 100_000
	w := newWorld(t)
	w.serve(api, nil)
	w.host(`mkdir -m 700 ~/audit; printf 'version: 1\nsinks: [{name: otel, type: otlp, url: "http://127.0.0.1:4318"}]' >~/audit/audit.yaml`)
	startCollector := w.collector()
	killCollector, killAudit := startCollector(), w.auditApart()
	box := w.sandbox(rules(anyBinary, readAPI), "--", "/tools/probe", "count", apiURL, fmt.Sprint(total))
	for i, interrupt := range []func(){
		func() { killAudit(); killAudit = w.auditApart() }, w.killGateway, func() { killCollector(); killCollector = startCollector() },
		func() { killAudit(); w.killGateway(); w.auditApart() },
	} {
		w.eventually("more is stored", func() bool {
			var status struct{ Records int }
			_ = json.Unmarshal([]byte(w.openshell("audit", "status", "-o", "json").stdout), &status)
			return status.Records > (i+1)*total/8
		})
		interrupt()
	}
	box.awaitPhase("Completed")
	w.awaitSinks()

	type event struct {
		Class    int                                 `json:"class_uid"`
		Request  struct{ URL struct{ Path string } } `json:"http_request"`
		Metadata struct {
			UID      string
			Sequence int
		}
		Unmapped struct{ Stream string }
	}
	paths, sequences, received := map[string]bool{}, map[string]int{}, map[string]bool{}
	for _, after := range strings.Split(w.read("logs"), `"log.record.uid","value":{"stringValue":"`)[1:] {
		received[after[:min(len(after), 36)]] = true
	}
	for line := range strings.Lines(w.export("box").stdout) {
		var e event
		check(t, json.Unmarshal([]byte(line), &e))
		next := sequences[e.Unmapped.Stream] + 1
		if !received[e.Metadata.UID] || e.Class == 2004 || e.Class == 4002 && paths[e.Request.URL.Path] || e.Metadata.Sequence < next ||
			e.Metadata.Sequence > next && !strings.HasPrefix(e.Unmapped.Stream, "gateway") {
			t.Fatalf("this is not at the sink (%v), or is a gap, a repeat or not number %d: %s", !received[e.Metadata.UID], next, line)
		}
		if sequences[e.Unmapped.Stream] = e.Metadata.Sequence; e.Class == 4002 {
			paths[e.Request.URL.Path] = true
		}
	}
	equal(t, len(paths), total)
	w.openshell("audit", "verify").ok()
}

func TestRealSinkRsyslogOverTLS(t *testing.T) {
	if _, err := os.Stat("/usr/sbin/rsyslogd"); err != nil {
		testenv.Unavailable(t, "rsyslog is missing; `make test` installs it")
	}
	w, authority := newWorld(t), mtlstest.NewAuthority(t)
	server, client := authority.Server("127.0.0.1"), authority.Client()
	w.write("../.config/openshell/audit.yaml", fmt.Sprintf("version: 1\nsinks: [{name: syslog, type: syslog, url: 'tls://127.0.0.1:6514', ca_file: %s, cert_file: %s, key_file: %s}]",
		client.Authority, client.Certificate, client.Key))
	w.runs("curl -s https://denied.example.com").fails()
	w.eventually("the sink is failing", func() bool { return strings.Contains(w.openshell("audit", "status").stdout, "connection refused") })
	config := w.write("rsyslog.conf", fmt.Sprintf(`global(maxMessageSize="64k" defaultNetstreamDriverCAFile=%q defaultNetstreamDriverCertFile=%q defaultNetstreamDriverKeyFile=%q)
module(load="imtcp" streamDriver.name="gtls" streamDriver.mode="1" streamDriver.authMode="x509/certvalid")
input(type="imtcp" address="127.0.0.1" port="6514")
template(name="parts" type="string" string="%%protocol-version%% %%syslogfacility%% %%syslogseverity%% %%app-name%% %%msgid%% %%msg%%\n")
action(type="omfile" file="%s/received" template="parts")`, server.Authority, server.Certificate, server.Key, w.Project))
	w.daemon("ready", "/bin/sh", "-c", "echo ready; exec /usr/sbin/rsyslogd -n -i NONE -f "+config)
	w.openshell("audit", "checkpoint").ok()
	w.eventually("rsyslog has the checkpoint", func() bool { return strings.Contains(w.read("received"), "openshell-checkpoint") })
	received := result{t: t, stdout: w.read("received")}.says("1 13 4 openshell net " + w.export("--verdict", "denied").stdout)
	received.says(slices.Collect(strings.Lines(w.export().stdout))...)
	w.openshell("audit", "verify", "--checkpoint", "received").ok().says("1 matched")
}

func TestRealSinkHasOneTraceFromDenialToLoad(t *testing.T) {
	w := newWorld(t)
	w.collector()()
	w.Env = append(w.Env, "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318", "OTEL_BSP_SCHEDULE_DELAY=50", "OTEL_METRICS_EXPORTER=prometheus")
	box := w.sandbox("")
	box.curl(apiURL)
	box.approve(box.pending())
	w.eventually("one trace has every step", func() bool {
		steps := map[string][]string{}
		for line := range strings.Lines(w.read("traces")) {
			var batch struct {
				ResourceSpans []struct {
					ScopeSpans []struct {
						Spans []struct{ TraceID, Name string }
					}
				}
			}
			_ = json.Unmarshal([]byte(line), &batch)
			for _, resource := range batch.ResourceSpans {
				for _, scope := range resource.ScopeSpans {
					for _, span := range scope.Spans {
						steps[span.TraceID] = append(steps[span.TraceID], span.Name)
					}
				}
			}
		}
		for _, names := range steps {
			if !slices.ContainsFunc([]string{"denial", "draft", "proof", "openshell.prover.v1.ProverService/CheckRisk", "approval", "load"}, func(step string) bool { return !slices.Contains(names, step) }) {
				return strings.Contains(w.read("traces"), `"openshell-prover"`)
			}
		}
		return false
	})
	w.host("curl -sS http://localhost:9464/metrics").matches(`^openshell_audit_events_total{class="net",.*verdict="denied"} 1$`).says("openshell_audit_sink_lag", "rpc_server_")
}

func TestAuditServiceOnTCPWithPostgreSQL(t *testing.T) {
	w, authority := newWorld(t), mtlstest.NewAuthority(t)
	server, client := authority.Server("127.0.0.1"), authority.Client()
	w.daemon("ADDRESS=", "/usr/bin/env", "OPENSHELL_AUDIT_DB_URL="+pgtest.Start(t, "").URL, w.Bin+"/openshell-audit", "--dir", w.Home+"/audit",
		"--listen", "127.0.0.1:7444", "--tls-cert", server.Certificate, "--tls-key", server.Key, "--tls-client-ca", server.Authority)
	w.Env = append(w.Env, "OPENSHELL_AUDIT_ADDRESS=127.0.0.1:7444", "OPENSHELL_AUDIT_TLS_CERT="+client.Certificate, "OPENSHELL_AUDIT_TLS_KEY="+client.Key, "OPENSHELL_AUDIT_TLS_CA="+client.Authority)
	w.runs("curl -s https://denied.example.com").says("DENIED denied.example.com")
	w.host("openshell audit verify; test ! -e ~/audit/audit.db; test ! -e " + w.State + "/audit.db")
}
