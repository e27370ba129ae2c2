package proxy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/supervisor/internal/guard"
	"github.com/openshell/openshell/supervisor/internal/keys"
)

// statuses holds every code that is not answered with 403.
var statuses = map[string]int{
	policy.CodeInvalidTarget:     http.StatusBadRequest,
	guard.CodeMalformed:          http.StatusBadRequest,
	"unsupported_proxy_scheme":   http.StatusBadRequest,
	codeAdvisorScheme:            http.StatusBadRequest,
	guard.CodeHeadersTooLarge:    http.StatusRequestHeaderFieldsTooLarge,
	guard.CodeUnreachable:        http.StatusBadGateway,
	policy.CodeInvalidJSONRPC:    http.StatusBadRequest,
	policy.CodeInvalidMCP:        http.StatusBadRequest,
	policy.CodeUnknownMCPVersion: http.StatusBadRequest,
	keys.CodeUnavailable:         http.StatusInternalServerError,
	guard.CodeUnrecordable:       http.StatusServiceUnavailable,
	guard.CodeBusy:               http.StatusServiceUnavailable,
}

// refuse answers a request that goes no further.
func (c *httpConn) refuse(w http.ResponseWriter, ruling guard.Ruling) {
	status, header, body := refusal(ruling, c.proxy.Advisor.Guidance(ruling.Cause))
	maps.Copy(w.Header(), header)
	if !c.speaksHTTP2() {
		c.closeAfterReply(w)
	}
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

func (c *httpConn) closeAfterReply(w http.ResponseWriter) {
	w.Header().Set("Connection", "close")
	c.unread.Store(true)
}

func (c *httpConn) speaksHTTP2() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.http2
}

// writeRawRefusal answers on a connection that the HTTP server is not in a position to.
func writeRawRefusal(conn io.Writer, ruling guard.Ruling) {
	status, header, body := refusal(ruling, nil)
	var reply bytes.Buffer
	_ = (&http.Response{
		StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Header: header, Close: true,
		ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body)),
	}).Write(&reply)
	_, _ = conn.Write(reply.Bytes())
}

func refusal(r guard.Ruling, guidance map[string]any) (status int, header http.Header, body []byte) {
	header = http.Header{"Content-Type": {"application/json"}}
	if r.Rule != "" {
		header.Set("X-OpenShell-Policy", safetext.Line(r.Rule))
	}
	// Scoped packages are what usually meets this, and npm shows this header but not a body's detail.
	if r.Cause == policy.CauseEncodedSlash {
		header.Set("Npm-Notice", r.Reason)
	}
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	fields := refusalFields(r)
	maps.Copy(fields, guidance)
	_ = encoder.Encode(fields)
	header.Set("Content-Length", strconv.Itoa(encoded.Len()))
	status, known := statuses[r.Code]
	if !known {
		status = http.StatusForbidden
	}
	return status, header, encoded.Bytes()
}

func refusalFields(r guard.Ruling) map[string]any {
	fields := map[string]any{"error": r.Code, "detail": r.Reason}
	target := fmt.Sprintf("%s %s%s", r.Method, net.JoinHostPort(r.Host, strconv.Itoa(int(r.Port))), r.Path)
	switch {
	case r.Code == guard.CodeAuthorityMismatch:
		fields["message"] = r.Reason
	case r.Code == keys.CodeMismatch:
		fields["message"] = "Credential is not authorized for this request endpoint"
	case r.Code == keys.CodeUnavailable:
		fields["message"] = "Credential placeholder could not be resolved"
	case r.Code == keys.CodeInBody:
		return map[string]any{"error": map[string]string{"code": r.Code, "reason": "known_unavailable", "message": r.Reason}}
	case r.Code != policy.CodePolicyDenied && r.Code != policy.CodeSSRFDenied:
	case r.Gate == policy.GateConnection:
		fields["detail"], fields["reason"] = target+" "+cmp.Or(r.Detail, "not permitted by policy"), r.Reason
	default:
		request := map[string]any{
			"layer": "l7", "method": r.Method, "path": r.Path, "host": r.Host, "port": r.Port, "binary": r.Executable,
		}
		maps.Copy(fields, request)
		request["type"] = "rest_allow"
		maps.Copy(fields, map[string]any{
			"policy": r.Rule, "rule": strings.TrimSpace(r.Method + " " + r.Path), "protocol": "rest",
			"rule_missing": request, "next_steps": []string{},
		})
	}
	return fields
}
