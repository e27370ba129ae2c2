package checks

import (
	"errors"
	"io"
	"net/http"

	"github.com/openshell/openshell/drivers/conformance/internal/probe"
	"github.com/openshell/openshell/drivers/conformance/internal/rig"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

var get = probe.Request{Method: http.MethodGet}

// names asks for one that no real server could answer.
func names(t *trial) {
	addresses := ask(t, t.shared().probe(t), probe.Resolve, "conformance.invalid.")
	t.require(len(addresses) == 1, "a name has the addresses %q, not one stand-in", addresses)
}

func connectionGate(t *trial) {
	box, unlisted := t.shared(), t.serve()
	from, proxied := box.probe(t), probe.Request{Method: http.MethodGet, Proxied: true}
	t.open.passes(t, from, get)
	t.open.passes(t, from, proxied)
	unlisted.refuses(t, "a connection to a port that is not listed", from, get, "EACCES")
	unlisted.refuses(t, "a proxied request to a port that is not listed", from, proxied, "403")
	t.requireDenial(box, rig.Probe, unlisted.port)
}

func requestGate(t *trial) {
	from := t.shared().probe(t)
	t.open.passes(t, from, get)
	t.open.refuses(t, "a POST to a read-only endpoint", from, probe.Request{Method: http.MethodPost}, "403")
}

func identity(t *trial) {
	box := t.shared()
	t.open.passes(t, box.probe(t), get)
	t.open.refuses(t, "a request of a program that no rule names", box.probeAs(t, rig.OtherProbe, nil), get, "EACCES")
	t.requireDenial(box, rig.OtherProbe, t.open.port)
}

// requireDenial shows that it was the supervisor that refused, and that it knew the caller.
func (t *trial) requireDenial(box *sandbox, program string, port int) {
	stream, err := t.Rig.Gateway.Sandboxes.ReadSandboxEvents(t.ctx, &gatewayv1.ReadSandboxEventsRequest{Name: box.GetName(), Query: &auditv1.Query{}})
	for err == nil {
		var batch *auditv1.EventBatch
		batch, err = stream.Recv()
		for _, event := range batch.GetEvents() {
			flow, verdict := event.GetNetwork().GetFlow(), event.GetNetwork().GetDecision().GetVerdict()
			if verdict == auditv1.Verdict_VERDICT_DENIED && flow.GetExecutable() == program && int(flow.GetPort()) == port {
				return
			}
		}
	}
	t.require(errors.Is(err, io.EOF), "read the sandbox's events: %v", err)
	t.fail("no event says that %s was denied port %d", program, port)
}
