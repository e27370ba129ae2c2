// Package proposals takes proposed rules from supervisors to a decision.
//
// A proposal's assessment holds for one configuration revision. Nothing renews it in the
// background: whoever is about to show it or act on it does, so a sandbox whose drafts
// nobody reads costs no proof. The prover is asked outside any transaction, and its answer
// is used only if the revision is still the same.
package proposals

import (
	"context"
	"hash/maphash"
	"log/slog"
	"net/netip"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/proposal"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
)

// What one sandbox can have. An open proposal is never dropped to make room: the new one is.
const (
	maxOpenDrafts = 128
	// maxOpenDraftsPerHost keeps a crawl of one site, or a scan of its ports, from taking all the room.
	maxOpenDraftsPerHost = 16
	maxOpenAuthored      = 64
	keptDecided          = 512
	keptLapsed           = 64
	keptDecisions        = 1000
)

const (
	pending  = gatewayv1.ProposalState_PROPOSAL_STATE_PENDING
	approved = gatewayv1.ProposalState_PROPOSAL_STATE_APPROVED
	rejected = gatewayv1.ProposalState_PROPOSAL_STATE_REJECTED

	mechanistic   = gatewayv1.ProposalSource_PROPOSAL_SOURCE_MECHANISTIC
	agentAuthored = gatewayv1.ProposalSource_PROPOSAL_SOURCE_AGENT_AUTHORED
)

// Config is what a desk needs.
type Config struct {
	DB          *store.DB
	Policies    *policies.Keeper
	Prover      proverv1.ProverServiceClient
	PublicCIDRs []netip.Prefix
	Logger      *slog.Logger
}

// Desk is safe for concurrent use. Its methods take a sandbox's uid.
type Desk struct {
	config Config
	// turns keep one sandbox's assessments from outdating each other. Nothing relies on them for safety.
	turns *queues
	// workloadTurns let a workload wait for one turn at a time, so that a reviewer is never behind more than one of its proofs.
	workloadTurns *queues
}

// New returns a desk.
func New(config Config) *Desk {
	return &Desk{config: config, turns: newQueues(), workloadTurns: newQueues()}
}

// queues let one caller at a time act on a sandbox. Their number is fixed, so sandboxes may share one.
type queues struct {
	heads [256]chan struct{}
	seed  maphash.Seed
}

func newQueues() *queues {
	q := &queues{seed: maphash.MakeSeed()}
	for i := range q.heads {
		q.heads[i] = make(chan struct{}, 1)
	}
	return q
}

func (q *queues) inTurn(ctx context.Context, uid string, act func() error) error {
	head := q.heads[maphash.String(q.seed, uid)%uint64(len(q.heads))]
	select {
	case head <- struct{}{}:
		defer func() { <-head }()
		return act()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A docket is a transaction about one sandbox.
type docket struct {
	store.Tx
	sandbox *store.Sandbox
	scope   store.Scope
}

type transactor func(context.Context, func(store.Tx) error) error

func within(ctx context.Context, transact transactor, uid string, act func(docket) error) error {
	return transact(ctx, func(tx store.Tx) error {
		sandbox, err := tx.Sandbox(uid)
		if err != nil {
			return err
		}
		if sandbox == nil {
			return fault.NoSandbox.New("the sandbox has been deleted")
		}
		return act(docket{tx, sandbox, sandbox.Scope()})
	})
}

func (k docket) find(id string) (*store.Proposal, error) {
	p, err := k.Proposal(k.scope, id)
	if err == nil && p == nil {
		err = fault.NoProposal.New("proposal %.80q not found; see `openshell rule get %s`", id, k.sandbox.Name)
	}
	return p, err
}

func newProposal(source gatewayv1.ProposalSource, rule proposal.Rule, rationale string) *store.Proposal {
	now := timestamppb.Now()
	return &store.Proposal{
		Standing: store.Pending, Host: rule.Endpoints[0].Host, Subject: rule.Subject(),
		Proposal: &gatewayv1.Proposal{
			Id: uuid.NewString(), State: pending, Source: source, RuleName: rule.Key, Rule: rule.Document(),
			Rationale: rationale, HitCount: 1, CreateTime: now, LastHitTime: now,
		},
	}
}

func ruleOf(p *store.Proposal) (proposal.Rule, error) {
	rule, err := proposal.Parse(p.GetRule())
	if err != nil {
		return rule, fault.StoredPolicy.New("the rule of proposal %s is no longer valid; reject it: %v", p.GetId(), err)
	}
	rule.Key = p.GetRuleName()
	return rule, nil
}

// shown fills in what is worked out from the rule each time, so that it is never out of date.
func (d *Desk) shown(p *store.Proposal) *gatewayv1.Proposal {
	if !isAwaited(p) {
		p.WaitEndTime = nil
	}
	rule, err := ruleOf(p)
	if err != nil {
		return p.Proposal
	}
	p.SecurityFlags = nil
	for _, flag := range rule.Flags(d.config.PublicCIDRs) {
		p.SecurityFlags = append(p.SecurityFlags, &gatewayv1.SecurityFlag{Kind: flag.Kind, Note: flag.Note})
	}
	if p.GetSource() == mechanistic {
		p.Confidence = rule.Confidence(p.GetHitCount())
	}
	return p.Proposal
}

// close stores a proposal that is no longer open.
func (k docket) close(p *store.Proposal, state gatewayv1.ProposalState, standing store.Standing, decider, reason string) error {
	p.State, p.Standing, p.Decider, p.RejectionReason, p.DecideTime = state, standing, decider, reason, timestamppb.Now()
	if err := k.PutProposal(k.scope, p); err != nil {
		return err
	}
	keep := keptDecided
	if standing == store.Lapsed {
		keep = keptLapsed
	}
	return k.TrimProposals(k.scope, standing, keep, p.GetId())
}

func (k docket) supersede(old *store.Proposal, successor string) error {
	old.SupersededBy = successor
	return k.close(old, rejected, store.Lapsed, "", "superseded by chunk "+successor)
}

func (k docket) note(p *store.Proposal, action, actor, reason string, version int64) error {
	return k.AddDecision(k.scope, &gatewayv1.ProposalDecision{
		Time: timestamppb.Now(), ProposalId: p.GetId(), RuleName: p.GetRuleName(), Action: action, Actor: actor, Reason: reason, PolicyVersion: version,
	}, keptDecisions)
}
