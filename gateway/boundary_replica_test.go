package gateway

import (
	"fmt"
	"sync"
	"testing"

	"github.com/openshell/openshell/internal/pgtest"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func TestReplicasShareABoundary(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "")
	// A world makes its own test parallel.
	t.Run("both are up", func(t *testing.T) {
		p := newPair(t, server, never, withProver(t))
		a, b := p.a, p.b
		box := a.running("box", nil, permitting(sparesA, sparesA, writesA))
		must(b.bind(parent, ceiling))
		a.wantOutside(a.tryPolicy(named("box"), permitting(toEvil)), evilWitness)

		// Either deny may go, but not both: a change that the other replica makes during a proof counts.
		remove := func(w *world, key string) error {
			return w.tryUpdate("box", &gatewayv1.UpdatePolicyRequest{RemoveRules: []string{key}})
		}
		a.prover().during.Store(new(func() { b.want(remove(b, "r1"), nil) }))
		a.wantOutside(remove(a, "r0"), deleteWitness)

		// So does a boundary that it sets.
		a.prover().during.Store(new(func() { must(b.bind("global", permitting(writesA))) }))
		a.wantOutside(a.tryPolicy(named("box"), permitting(toB)), "the gateway's boundary")
		must(a.unbind("global"))

		// Changes that race lose nothing.
		must(a.bind(parent, permitting(sparesA, writesA, "host: b.example.com, ports: [1, 2, 3, 4]")))
		var editing sync.WaitGroup
		for i, w := range []*world{a, b, a, b} {
			editing.Go(func() {
				w.want(w.tryUpdate("box", &gatewayv1.UpdatePolicyRequest{AddEndpoints: []string{fmt.Sprint("b.example.com:", i+1)}, Binaries: []string{"/bin/x"}}), nil)
			})
		}
		editing.Wait()
		a.want(a.policy("box", 0).GetRevision().GetVersion(), 6)

		// The supervisor's replica passes on a stop that the other decides, and its end.
		b.offer(readsA, nil)
		b.want(b.tryAttach("box"), nil)
		b.want(b.tryUpdate("box", &gatewayv1.UpdatePolicyRequest{RemoveEndpoints: []string{"b.example.com:1"}}), nil)
		b.prover().down.Store(true)
		b.want(b.tryDetach("box"), nil)
		box.wantStopped(true)
		b.prover().down.Store(false)
		box.wantStopped(false)
	})
}
