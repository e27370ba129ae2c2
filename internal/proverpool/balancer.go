package proverpool

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/base"
)

const balancerName = "openshell_prover_pool"

// gRPC keeps the connections and watches their health. Only the choice is ours.
func init() {
	balancer.Register(base.NewBalancerBuilder(balancerName, pickerBuilder{}, base.Config{HealthCheck: true}))
}

// callKey finds the [call] in an attempt's context.
type callKey struct{}

type pickerBuilder struct{}

func (pickerBuilder) Build(info base.PickerBuildInfo) balancer.Picker {
	if len(info.ReadySCs) == 0 {
		return base.NewErrPicker(balancer.ErrNoSubConnAvailable)
	}
	p := new(picker)
	for conn, about := range info.ReadySCs {
		p.healthy = append(p.healthy, connection{conn, about.Address.Addr})
	}
	p.turn.Store(uint64(rand.Uint32()))
	return p
}

// picker is round robin, but passes over the replicas that have already failed the call while there are others.
type picker struct {
	healthy []connection
	turn    atomic.Uint64
}

type connection struct {
	conn    balancer.SubConn
	replica string
}

func (p *picker) Pick(info balancer.PickInfo) (balancer.PickResult, error) {
	c := info.Ctx.Value(callKey{}).(*call)
	chosen := p.choose(c.tried)
	c.tried = append(c.tried, chosen.replica)
	return balancer.PickResult{SubConn: chosen.conn}, nil
}

func (p *picker) choose(tried []string) connection {
	// A retry takes no turn. If it did, every call could come to the failing replica first.
	if len(tried) > 0 {
		untried := slices.DeleteFunc(slices.Clone(p.healthy), func(h connection) bool { return slices.Contains(tried, h.replica) })
		if len(untried) > 0 {
			return untried[rand.N(len(untried))]
		}
	}
	return p.healthy[p.turn.Add(1)%uint64(len(p.healthy))]
}
