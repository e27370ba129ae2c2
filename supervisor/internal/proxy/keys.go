package proxy

import (
	"net/http"
	"strconv"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/supervisor/internal/guard"
	"github.com/openshell/openshell/supervisor/internal/keys"
	"github.com/openshell/openshell/supervisor/internal/mask"
)

// maxRewrittenBytes is the largest body that keys are put into.
const maxRewrittenBytes = 256 << 10

// addKeys is the last step before a request leaves. It returns the refusal, if there is one.
func (p *Proxy) addKeys(c call, out *http.Request) *guard.Ruling {
	var err *keys.Error
	out.URL.Opaque, out.URL.RawQuery, err = c.keys.Head(out.Method, out.URL.Opaque, out.URL.RawQuery, out.Header)
	if endpoint := c.exchange.Endpoint; err == nil && endpoint != nil && endpoint.RequestBodyCredentialRewrite && c.r.ContentLength != 0 {
		if readErr := c.body.read(maxRewrittenBytes); readErr != nil {
			ruling := c.ruling.Refuse(policy.EngineL7, guard.CodeMalformed, "request rejected: "+readErr.Error())
			return &ruling
		}
		c.body.start, err = c.keys.Body(c.body.start, c.body.whole, out.Header, !policy.IsProviderRule(c.exchange.EndpointRule))
	}
	if err != nil {
		ruling := p.refuseKey(c.ruling, err)
		return &ruling
	}
	if p.Keys.Mask(c.exchange.To.Server) != nil {
		askForReadableReply(out.Header)
	}
	return nil
}

func (p *Proxy) maskFor(c call) mask.Live {
	server := c.exchange.To.Server
	return func() *mask.Mask { return p.Keys.Mask(server) }
}

func (p *Proxy) refuseKey(ruling guard.Ruling, err *keys.Error) guard.Ruling {
	if err.Code == keys.CodeMismatch {
		p.Journal.Finding("openshell.provider_credential.endpoint_mismatch", "A credential was used outside its binding",
			map[string]string{"host": ruling.Host, "port": strconv.Itoa(int(ruling.Port)), "binary": ruling.Executable, "provider": err.Provider})
	}
	return ruling.Refuse("credential-binding", err.Code, err.Reason)
}
