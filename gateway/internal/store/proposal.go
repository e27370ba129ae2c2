package store

import (
	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/internal/sqlstore"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// Standing sorts proposals by how long they must be kept.
type Standing string

// The standings.
const (
	Pending Standing = "pending"
	// Decided ones were approved or rejected.
	Decided Standing = "decided"
	// Lapsed ones were superseded, or came to be covered by the policy.
	Lapsed Standing = "lapsed"
)

// Proposal is the record of one proposed rule.
type Proposal struct {
	*gatewayv1.Proposal
	// Position orders a scope's proposals. It is zero until the proposal is stored.
	Position int64
	Standing Standing
	// Fingerprint is set on the one draft that repeats of its denial count towards.
	Fingerprint   string
	Host, Subject string
	// Listed means that a reviewer may have seen it. Only [Tx.MarkListed] changes it.
	Listed bool
}

// ProposalTopic is notified when one of the scope's proposals changes.
func (s Scope) ProposalTopic() string { return "proposals/" + s.ID }

func (tx Tx) eachProposal(visit func(*Proposal) bool, scope Scope, condition string, args ...any) error {
	return tx.sql.Each(func(row sqlstore.Scanner) error {
		p := &Proposal{Proposal: &gatewayv1.Proposal{}}
		var record []byte
		if err := row.Scan(&p.Position, &p.Standing, &p.Fingerprint, &p.Host, &p.Subject, &p.Listed, &record); err != nil {
			return err
		}
		if err := proto.Unmarshal(record, p.Proposal); err != nil || visit(p) {
			return err
		}
		return sqlstore.ErrEnough
	}, `SELECT position, standing, fingerprint, host, subject, listed, record FROM proposals
		WHERE workspace = $1 AND scope = $2 AND `+condition+` ORDER BY position`, append([]any{scope.Workspace, scope.ID}, args...)...)
}

func (tx Tx) proposals(scope Scope, condition string, args ...any) (found []*Proposal, err error) {
	err = tx.eachProposal(func(p *Proposal) bool {
		found = append(found, p)
		return true
	}, scope, condition, args...)
	return found, err
}

// Proposal returns nil if the scope has none with that id.
func (tx Tx) Proposal(scope Scope, id string) (*Proposal, error) {
	return first(tx.proposals(scope, `id = $3`, id))
}

// DraftWith returns the draft that has a fingerprint, or nil.
func (tx Tx) DraftWith(scope Scope, fingerprint string) (*Proposal, error) {
	return first(tx.proposals(scope, `fingerprint = $3`, fingerprint))
}

// ProposalsStarting returns those whose ids start with a prefix. Like the other lists, it is oldest first.
func (tx Tx) ProposalsStarting(scope Scope, prefix string) ([]*Proposal, error) {
	return tx.proposals(scope, `SUBSTR(id, 1, $3) = $4`, len(prefix), prefix)
}

// Proposals returns those of one standing.
func (tx Tx) Proposals(scope Scope, standing Standing) ([]*Proposal, error) {
	return tx.proposals(scope, `standing = $3`, standing)
}

// ProposalsAfter visits those after a position, while visit returns true.
func (tx Tx) ProposalsAfter(scope Scope, position int64, visit func(*Proposal) bool) error {
	return tx.eachProposal(visit, scope, `position > $3`, position)
}

// CountOpenProposals returns how many there are from one source, by host.
func (tx Tx) CountOpenProposals(scope Scope, source gatewayv1.ProposalSource) (map[string]int, error) {
	counts := map[string]int{}
	return counts, tx.sql.Each(func(row sqlstore.Scanner) error {
		var host string
		var count int
		err := row.Scan(&host, &count)
		counts[host] = count
		return err
	}, `SELECT host, COUNT(*) FROM proposals WHERE workspace = $1 AND scope = $2 AND standing = $3 AND source = $4 GROUP BY host`,
		scope.Workspace, scope.ID, Pending, source)
}

// PutProposal stores a new or changed proposal.
func (tx Tx) PutProposal(scope Scope, p *Proposal) error {
	record, err := proto.Marshal(p.Proposal)
	if err == nil && p.Position == 0 {
		err = tx.sql.Row(`SELECT COALESCE(MAX(position), 0) + 1 FROM proposals WHERE workspace = $1 AND scope = $2`,
			scope.Workspace, scope.ID).Scan(&p.Position)
	}
	if err != nil {
		return err
	}
	tx.sql.Notify(scope.ProposalTopic())
	return tx.sql.Exec(`INSERT INTO proposals (workspace, scope, id, position, standing, source, fingerprint, host, subject, record)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT (workspace, scope, id) DO UPDATE
		SET standing = excluded.standing, fingerprint = excluded.fingerprint, record = excluded.record`,
		scope.Workspace, scope.ID, p.GetId(), p.Position, p.Standing, p.GetSource(), p.Fingerprint, p.Host, p.Subject, record)
}

// MarkListed records that a reviewer is being shown those proposals.
func (tx Tx) MarkListed(scope Scope, ids []string) error {
	for _, id := range ids {
		if err := tx.sql.Exec(`UPDATE proposals SET listed = TRUE WHERE workspace = $1 AND scope = $2 AND id = $3`, scope.Workspace, scope.ID, id); err != nil {
			return err
		}
	}
	return tx.sql.Exec(`INSERT INTO reviewed_scopes (workspace, scope) VALUES ($1, $2) ON CONFLICT DO NOTHING`, scope.Workspace, scope.ID)
}

// Reviewed reports whether any of the scope's proposals has ever been listed.
func (tx Tx) Reviewed(scope Scope) (reviewed bool, err error) {
	err = tx.sql.Row(`SELECT EXISTS (SELECT 1 FROM reviewed_scopes WHERE workspace = $1 AND scope = $2)`, scope.Workspace, scope.ID).Scan(&reviewed)
	return reviewed, err
}

// TrimProposals forgets those of one standing, but for the newest keep and the one with that id.
func (tx Tx) TrimProposals(scope Scope, standing Standing, keep int, except string) error {
	tx.sql.Notify(scope.ProposalTopic())
	return tx.sql.Exec(`DELETE FROM proposals WHERE workspace = $1 AND scope = $2 AND standing = $3 AND id <> $5 AND position NOT IN
		(SELECT position FROM proposals WHERE workspace = $1 AND scope = $2 AND standing = $3 ORDER BY position DESC LIMIT $4)`,
		scope.Workspace, scope.ID, standing, keep, except)
}

// AddDecision appends to a scope's history, and forgets all but the newest keep.
func (tx Tx) AddDecision(scope Scope, decision *gatewayv1.ProposalDecision, keep int) error {
	record, err := proto.Marshal(decision)
	if err != nil {
		return err
	}
	var position int64
	err = tx.sql.Row(`INSERT INTO proposal_decisions (workspace, scope, position, record)
		SELECT $1, $2, COALESCE(MAX(position), 0) + 1, $3 FROM proposal_decisions WHERE workspace = $1 AND scope = $2 RETURNING position`,
		scope.Workspace, scope.ID, record).Scan(&position)
	if err != nil {
		return err
	}
	return tx.sql.Exec(`DELETE FROM proposal_decisions WHERE workspace = $1 AND scope = $2 AND position <= $3`,
		scope.Workspace, scope.ID, position-int64(keep))
}

// DecisionsAfter visits a scope's history from after a position, while visit returns true.
func (tx Tx) DecisionsAfter(scope Scope, position int64, visit func(position int64, decision *gatewayv1.ProposalDecision) bool) error {
	return tx.sql.Each(func(row sqlstore.Scanner) error {
		var at int64
		var record []byte
		decision := &gatewayv1.ProposalDecision{}
		if err := row.Scan(&at, &record); err != nil {
			return err
		}
		if err := proto.Unmarshal(record, decision); err != nil || visit(at, decision) {
			return err
		}
		return sqlstore.ErrEnough
	}, `SELECT position, record FROM proposal_decisions WHERE workspace = $1 AND scope = $2 AND position > $3 ORDER BY position`,
		scope.Workspace, scope.ID, position)
}
