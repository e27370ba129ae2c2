// Package boundary compares what a sandbox may do with a ceiling, from inside a transaction.
//
// The prover is another process and may take seconds, so [Prover.Compare] never waits for it: it
// has the transaction rolled back and run again with the verdict. A verdict is filed under the two
// policies themselves, so none can go stale. Package policies decides what follows from one.
package boundary

import (
	"context"
	"crypto/sha256"
	"sync"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/gateway/internal/store"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
)

// maxRemembered verdicts take at most 4 MiB.
const maxRemembered = 4096

// Question asks whether Inner allows nothing that Outer does not.
type Question struct {
	Inner, Outer store.Allowance
	// Workspace takes its turn for the proof, and Patience bounds the wait and the proof together.
	Workspace string
	Patience  time.Duration
}

type digest [sha256.Size]byte

// Prover is safe for concurrent use.
type Prover struct {
	client proverv1.ProverServiceClient
	turns  Turns

	mu         sync.Mutex
	remembered map[digest]Verdict
}

// NewProver asks nothing yet.
func NewProver(client proverv1.ProverServiceClient) *Prover {
	return &Prover{client: client, remembered: map[digest]Verdict{}}
}

// Compare returns the verdict, or [store.ErrAwaiting].
func (p *Prover) Compare(tx store.Tx, q Question) (Verdict, error) {
	request := &proverv1.CheckBoundaryRequest{
		Candidate: q.Inner.Policy, CandidateApprovedHosts: q.Inner.ApprovedHosts,
		Boundary: q.Outer.Policy, BoundaryApprovedHosts: q.Outer.ApprovedHosts,
	}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(request)
	if err != nil {
		return Verdict{}, err
	}
	key := digest(sha256.Sum256(encoded))
	if verdict, known := p.recall(key); known {
		return verdict, nil
	}
	return store.Await(tx, key, func(ctx context.Context) (Verdict, bool) {
		ctx, cancel := context.WithTimeout(ctx, q.Patience)
		defer cancel()
		verdict := p.ask(ctx, q.Workspace, key, request)
		return verdict, verdict.Result == Unanswered
	})
}

func (p *Prover) ask(ctx context.Context, workspace string, key digest, request *proverv1.CheckBoundaryRequest) Verdict {
	late := Verdict{Result: Unanswered, Detail: "the prover did not get to it in time"}
	done, err := p.turns.Take(ctx, workspace)
	if err != nil {
		return late
	}
	defer done()
	// Whoever had the turn before may have asked the same.
	if verdict, known := p.recall(key); known {
		return verdict
	}
	report, err := p.client.CheckBoundary(ctx, request)
	switch {
	case err != nil && ctx.Err() != nil:
		return late
	case err != nil:
		return Verdict{Result: Unanswered, Detail: clip(status.Convert(err).Message())}
	}
	verdict := verdictOf(report, request.GetCandidate())
	if verdict.Result != Unanswered {
		p.remember(key, verdict)
	}
	return verdict
}

func (p *Prover) recall(key digest) (Verdict, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	verdict, known := p.remembered[key]
	return verdict, known
}

func (p *Prover) remember(key digest, verdict Verdict) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for victim := range p.remembered { // in random order
		if len(p.remembered) < maxRemembered {
			break
		}
		delete(p.remembered, victim)
	}
	p.remembered[key] = verdict
}
