package ocsf

import (
	"cmp"
	"net/netip"
	"strconv"
	"strings"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// Captions, by activity_id.
var (
	networkActivities = map[int]string{1: "Open", 2: "Close", 4: "Fail", 5: "Refuse", 6: "Traffic"}
	httpActivities    = map[int]string{1: "Connect", 2: "Delete", 3: "Get", 4: "Head", 5: "Options", 6: "Post", 7: "Put", 8: "Trace", 9: "Patch"}
)

func (r *record) addNetwork(network *auditv1.Network) {
	r.setActivity(int(network.GetActivity()), networkActivities)
	r.addTraffic(network.GetFlow(), network.GetDecision(), network.GetTransfer())
	r.unmapped.put("http_status", int64(network.GetTransfer().GetStatus()))
}

func (r *record) addRequest(http *auditv1.Http) {
	r.addTraffic(http.GetFlow(), http.GetDecision(), http.GetTransfer())
	url := object{"scheme": "http", "path": http.GetPath(), "port": http.GetFlow().GetPort()}.put("hostname", http.GetFlow().GetHost())
	if http.GetTls() {
		url["scheme"] = "https"
	}
	request := object{"url": url}
	for id, caption := range httpActivities {
		if strings.ToUpper(caption) == http.GetMethod() {
			r.activity, r.activityName, request["http_method"] = id, caption, http.GetMethod()
		}
	}
	// The schema has no place for any other method.
	if r.activity == other {
		r.activityName = "Request"
		r.unmapped.put("http_method", http.GetMethod())
	}
	r.put("http_request", request).put("http_response", object{}.put("code", int64(http.GetTransfer().GetStatus())))
}

func (r *record) addTraffic(flow *auditv1.Flow, decision *auditv1.Decision, transfer *auditv1.Transfer) {
	r.setVerdict()
	r.put("status_detail", decision.GetReason()).put("status_code", decision.GetCause())
	r.put("firewall_rule", object{"name": cmp.Or(decision.GetRule(), "-")}.put("type", decision.GetEngine()))
	if flow.GetExecutable() != "" {
		r.actor["process"] = object{"name": flow.GetExecutable(), "pid": flow.GetPid()}
	}
	if revision := decision.GetRevision(); revision != 0 {
		policy := object{"name": "sandbox", "version": strconv.FormatInt(revision, 10)}
		if decision.GetGlobal() {
			policy["name"] = "global"
		}
		r.put("policy", policy)
	}
	grant := decision.GetGrant()
	r.unmapped.put("providers", transfer.GetProviders()).put("grant", object{}.put("binary", grant.GetBinary()).put("host", grant.GetHost()).
		put("request", grant.GetRequest()).put("origin", grant.GetOrigin()).put("author", grant.GetAuthor()))

	destination := object{"port": flow.GetPort()}
	if addr, err := netip.ParseAddr(flow.GetHost()); err == nil && addr.Zone() == "" {
		destination["ip"] = addr.String()
	} else {
		destination["domain"] = flow.GetHost()
	}
	if transfer.GetProxied() {
		r.put("proxy_endpoint", object{"port": transfer.GetPort(), "name": "outer proxy"}.put("ip", transfer.GetIp()))
	} else {
		destination.put("ip", transfer.GetIp())
	}
	r.put("dst_endpoint", destination)
	if transfer != nil {
		r.put("duration", transfer.GetDurationMillis())
		r.put("traffic", object{"bytes_out": transfer.GetBytesSent(), "bytes_in": transfer.GetBytesReceived(), "bytes": transfer.GetBytesSent() + transfer.GetBytesReceived()})
	}
}
