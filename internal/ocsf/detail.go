package ocsf

import (
	"cmp"
	"path"
	"strconv"
	"strings"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// Captions, by activity_id.
var (
	processActivities   = map[int]string{1: "Launch", 2: "Terminate", 3: "Open"}
	lifecycleActivities = map[int]string{1: "Install", 2: "Remove", 3: "Start", 4: "Stop"}
)

func (r *record) setActivity(id int, captions map[int]string) {
	if caption, known := captions[id]; known {
		r.activity, r.activityName = id, caption
	}
}

func (r *record) setStatus(failed bool) {
	if failed {
		r.enum("status", 2, "Failure")
	} else {
		r.enum("status", 1, "Success")
	}
}

func (r *record) setVerdict() {
	switch VerdictOf(r.event) {
	case auditv1.Verdict_VERDICT_ALLOWED:
		r.enum("action", 1, "Allowed")
		r.enum("disposition", 1, "Allowed")
	case auditv1.Verdict_VERDICT_AUDITED:
		r.enum("action", 3, "Observed")
		r.enum("disposition", 1, "Allowed")
	case auditv1.Verdict_VERDICT_DENIED:
		r.enum("action", 2, "Denied")
		r.enum("disposition", 2, "Blocked")
	}
	r.setStatus(VerdictOf(r.event) == auditv1.Verdict_VERDICT_DENIED || VerdictOf(r.event) == auditv1.Verdict_VERDICT_UNSPECIFIED)
}

func (r *record) addDetail() {
	switch detail := r.event.GetDetail().(type) {
	case *auditv1.Event_Network:
		r.addNetwork(detail.Network)
	case *auditv1.Event_Http:
		r.addRequest(detail.Http)
	case *auditv1.Event_Process:
		r.addProcess(detail.Process)
	case *auditv1.Event_Finding:
		r.addFinding(detail.Finding)
	case *auditv1.Event_Config:
		r.addConfig(detail.Config)
	case *auditv1.Event_Lifecycle:
		r.setActivity(int(detail.Lifecycle.GetActivity()), lifecycleActivities)
		r.setStatus(detail.Lifecycle.GetFailed())
		r.put("app", object{"name": cmp.Or(detail.Lifecycle.GetApplication(), "-"), "vendor_name": "OpenShell"})
	case *auditv1.Event_Access:
		r.addAccess(detail.Access)
	case *auditv1.Event_Checkpoint:
		r.activityName = "Checkpoint"
		r.unmapped.put("checkpoint", detail.Checkpoint.GetToken())
	case *auditv1.Event_Diagnostic:
		r.activityName = "Diagnostic"
		r.unmapped.put("target", detail.Diagnostic.GetTarget())
	}
}

func (r *record) addProcess(process *auditv1.Process) {
	r.setActivity(int(process.GetActivity()), processActivities)
	r.put("process", object{"pid": process.GetPid()}.put("name", process.GetName()))
	r.actor["app_name"] = "openshell-sandbox"
	if process.GetActivity() == auditv1.Process_ACTIVITY_TERMINATE {
		r.object["exit_code"] = process.GetExitCode()
	}
}

func (r *record) addFinding(finding *auditv1.Finding) {
	r.activity, r.activityName = 1, "Create"
	r.put("finding_info", object{"uid": finding.GetType()}.put("title", r.event.GetMessage())).put("is_alert", true)
	r.enum("confidence", 3, "High")
	evidence := object{}
	for key, value := range finding.GetEvidence() {
		evidence[key] = value
	}
	r.unmapped.put("evidence", evidence)
}

func (r *record) addConfig(config *auditv1.Config) {
	r.activity, r.activityName = 1, "Log"
	r.enum("state", other, cmp.Or(config.GetState(), "CHANGED"))
	r.unmapped.put("policy_hash", config.GetPolicyHash()).put("proposal", config.GetProposalId()).put("changes", config.GetChanges())
	if n := config.GetPolicyVersion(); n != 0 {
		r.unmapped["policy_version"] = strconv.FormatInt(n, 10)
	}
	if auto := config.GetAutoApproval(); auto != nil {
		r.unmapped.put("auto", "true").put("source", auto.GetSource()).put("prover_delta", "empty").put("resolved_from", auto.GetResolvedFrom())
	}
}

func (r *record) addAccess(access *auditv1.Access) {
	r.setVerdict()
	r.put("status_detail", access.GetReason()).put("src_endpoint", object{"name": "unix-socket"})
	r.unmapped.put("unrecorded", access.GetUnrecorded())
	if access.GetLogin() {
		r.activity, r.activityName = 1, "Logon"
		r.put("user", object{"name": cmp.Or(access.GetSubject(), "unknown")}).put("service", object{"name": "openshell-gateway"})
		r.unmapped.put("method", access.GetMethod())
		return
	}
	r.activityName = "Call"
	r.actor.put("user", object{"name": cmp.Or(access.GetSubject(), "unknown")})
	r.put("api", object{"operation": path.Base(access.GetMethod())}.put("service", object{}.put("name", strings.Trim(path.Dir(access.GetMethod()), "/"))))
}
