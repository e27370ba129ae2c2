package guard

import (
	"maps"
	"slices"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// RecordTraffic writes one event if any open connection has a request under way, or has moved
// bytes since the last call. A long transfer would otherwise look like silence to the gateway.
func (g *Guard) RecordTraffic() {
	g.mu.Lock()
	open := slices.Collect(maps.Keys(g.passes))
	g.mu.Unlock()
	var busy *Pass
	for _, pass := range open {
		if pass.moved() {
			busy = pass
		}
	}
	if busy != nil {
		ruling := busy.Ruling()
		// Without a tally the event would read as a new verdict.
		ruling.Tally = NewTally()
		g.recordAs(ruling, auditv1.Network_ACTIVITY_TRAFFIC, "still in use; its bytes are counted at its end")
	}
}

func (p *Pass) moved() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.bytesSeen
	if p.tally != nil {
		p.bytesSeen = p.tally.Sent.Load() + p.tally.Received.Load()
	}
	return p.bytesSeen != before || len(p.exchanges) > 0
}
