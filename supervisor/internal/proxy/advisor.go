package proxy

import (
	"io"
	"net/http"

	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/supervisor/internal/guard"
)

const codeAdvisorScheme = "invalid_policy_local_scheme"

// Advisor is the API that any program in the sandbox can reach without a rule.
type Advisor interface {
	http.Handler
	// Guidance returns what to add to the body of a denial with that cause.
	Guidance(policy.Cause) map[string]any
}

func isAdvisor(flow guard.Flow) bool {
	return flow.Host == proposal.AdvisorHost && flow.Port == portOf(false)
}

func (p *Proxy) advise(w http.ResponseWriter, r *http.Request) {
	r.Context().Value(httpConnKey{}).(*httpConn).closeAfterReply(w)
	p.Advisor.ServeHTTP(w, r)
}

// adviseProxied serves a client that reaches the advisor's name through the proxy variables.
func (p *Proxy) adviseProxied(w http.ResponseWriter, r *http.Request, c *httpConn, flow guard.Flow) {
	switch {
	case !isAdvisor(flow) || r.URL.Scheme == "https":
		c.refuse(w, guard.Ruling{Flow: flow}.Refuse(policy.EngineL7, codeAdvisorScheme, "the advisor has only plain HTTP on port 80; use http://"+proposal.AdvisorHost))
	case r.Method != http.MethodConnect:
		p.advise(w, r)
	default:
		// Some clients tunnel everything, plain HTTP too.
		client, err := c.takeOver(w)
		if err != nil {
			return
		}
		defer c.done()
		if _, err := io.WriteString(client, established); err == nil {
			p.serveProxyClient(c.ctx, flow, client)
		}
	}
}
