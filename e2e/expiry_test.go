package e2e

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	openshell "github.com/openshell/openshell/sdk/go"
)

type approvalRecord struct {
	ApprovedBy   string `json:"approved_by"`
	ApprovedAtMS int64  `json:"approved_at_ms"`
	ExpiresAtMS  int64  `json:"expires_at_ms"`
}

func (s sandbox) approvals() []approvalRecord {
	s.t.Helper()
	var got struct{ Approvals []approvalRecord }
	check(s.t, json.Unmarshal([]byte(s.openshell("policy", "get", s.name, "-o", "json").ok().stdout), &got))
	return got.Approvals
}

func TestAGrantEndsWithTheGatewayStopped(t *testing.T) {
	w := newWorld(t)
	const host = "echo.example.com"
	seen := w.serveEcho(host, 7, "")
	w.serveEcho("mine.example.com", 7, "")
	// The main process needs no gateway. It notes when its connection ends, and what it can do then.
	out := filepath.Dir(w.write("out/script", `
		until [ -e go ]; do sleep 0.05; done
		exec 3<>/dev/tcp/`+host+`/7 4<>/dev/tcp/mine.example.com/7
		echo ping >&3; read -r reply <&3; echo "$reply" >open
		cat <&3; date +%s%3N >closed
		(exec 5<>/dev/tcp/`+host+`/7) 2>/dev/null && again=allowed || again=denied
		echo pong >&4; read -r reply <&4; echo "$again $reply" >after
		sleep infinity`))
	await := func(name string) (text string) {
		w.eventually(name+" is written", func() bool {
			content, _ := os.ReadFile(filepath.Join(out, name))
			text = string(content)
			return strings.HasSuffix(text, "\n")
		})
		return strings.TrimSpace(text)
	}
	box := w.sandbox(rules(anyBinary, "host: mine.example.com, port: 7"), "--mount", out+":/out:rw", "--", "bash", "-c", "cd /out; . ./script")
	connect := func() result { return box.exec("bash", "-c", "exec 3<>/dev/tcp/"+host+"/7") }
	connect().fails()
	draft := box.pending()
	box.rule("approve", "--chunk-id", draft.ID, "--ttl", "1h").ok().says("Expires at")
	saved := w.openshell("policy", "get", "box", "--base").ok().matches(`^# Approved: ` + draft.RuleName + ` by \S+ at [-\d]+ [:\d]+ \S+, until [-\d]+ [:\d]+ \S+$`).stdout
	box.setPolicy(strings.ReplaceAll(saved, draft.RuleName, "renamed")).ok()
	w.write("out/go", "")
	equal(t, await("open"), "ping")

	var renewed struct{ Proposal approvalRecord }
	check(t, json.Unmarshal([]byte(box.rule("approve", "--chunk-id", draft.ID, "--ttl", "4s", "-o", "json").ok().stdout), &renewed))
	w.openshell("gateway", "stop").ok()
	var closed int64
	check(t, json.Unmarshal([]byte(await("closed")), &closed))
	if closed < renewed.Proposal.ExpiresAtMS {
		t.Errorf("the connection ended at %v, before %v", time.UnixMilli(closed), time.UnixMilli(renewed.Proposal.ExpiresAtMS))
	}
	equal(t, await("after"), "denied pong")

	connect().fails()
	w.eventually("the expiry is recorded", func() bool { return len(box.approvals()) == 0 })
	logs := box.logs().says("CONFIG:GRANT_ENDED").matches(`\[gateway\].* CONFIG:GRANT_EXPIRED .*\[version:v5 hash:\w+\]$`)
	equal(t, strings.Count(logs.stdout, "GRANT_EXPIRED"), 1)
	box.rule("history").matches(`renewed .* 4 +until `).matches(`expired +\w{8} +` + draft.RuleName + ` +- +5 `)
	box.rule("get", "--status", "approved").says("; expired ")
	box.setPolicy(saved).ok().says("expired at")
	connect().fails()
	seen.are(t, "connection")

	box.approve(box.pending()).ok()
	connect().ok()
	w.openshell("policy", "get", "box").says("with no end")
}

func TestSettingsGiveApprovalsTheirLife(t *testing.T) {
	w := newWorld(t)
	seen := w.serve(api, nil)
	box := w.sandbox(rules(anyBinary, readAPI))
	w.openshell("settings", "set", "box", "--key", "approval_max_ttl", "--value", "1 hour").fails().says("such as 30m")
	box.set("approval_max_ttl", "1h")
	box.set("approval_default_ttl", "1s")
	post := func() result { return box.curl("-f", "-XPOST", apiURL+"/a") }
	post().fails()
	draft := box.pending()
	for _, ttl := range []string{"2h", "never"} {
		box.rule("approve", "--chunk-id", draft.ID, "--ttl", ttl).fails().says("at most 1h", "approval_max_ttl")
	}
	for _, ttl := range []string{"forever", "1w", "0s", "400d"} {
		box.rule("approve", "--chunk-id", draft.ID, "--ttl", ttl).exits(2).says("1s to 365d", "never")
	}
	box.rule("approve-all", "--ttl", "30m").ok().says("1 chunk(s) approved")
	approval := box.approvals()[0]
	equal(t, (time.Duration(approval.ExpiresAtMS-approval.ApprovedAtMS) * time.Millisecond).Round(time.Minute), 30*time.Minute)
	post().ok()

	// It ends while the sandbox is stopped, and no start brings it back.
	box.rule("reject", "--chunk-id", draft.ID).ok()
	w.openshell("sandbox", "stop", "box").ok()
	box.approve(draft).ok().says("Expires at")
	w.eventually("the approval expires", func() bool { return len(box.approvals()) == 0 })
	w.openshell("sandbox", "start", "box").ok()
	post().fails()
	box.curl(apiURL + "/a").prints("hello")
	seen.are(t, "POST /a", "GET /a")
}

func TestTheGoSDKApprovesForATime(t *testing.T) {
	w := newWorld(t)
	w.serve(api, nil)
	shell := w.sandbox("")
	client, err := openshell.New("unix://" + w.State + "/gateway.sock")
	check(t, err)
	defer client.Close()
	box, err := client.GetSandbox(w.ctx, "box")
	check(t, err)
	read, err := box.Policy(w.ctx)
	check(t, err)
	shell.curl(apiURL).fails()
	id := shell.pending().ID
	_, err = box.ApproveFor(w.ctx, id, 0)
	equal(t, errors.Is(err, openshell.ErrInvalidArgument), true)
	change, err := box.ApproveFor(w.ctx, id, time.Hour)
	check(t, err)
	equal(t, time.Until(change.GetProposal().GetExpireTime().AsTime()).Round(time.Hour), time.Hour)

	_, err = box.SetPolicyIfRevision(w.ctx, read.GetBase(), read.GetRevision().GetVersion())
	equal(t, errors.Is(err, openshell.ErrStaleRevision), true)
	tried, err := box.ValidatePolicy(w.ctx, read.GetBase())
	check(t, err)
	equal(t, tried.GetEffective(), read.GetEffective())
	shell.curl(apiURL).prints("hello")
}
