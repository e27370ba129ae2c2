package store

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/internal/sqlstore"
)

// Attachment is the latest change to one provider in one sandbox.
type Attachment struct {
	Scope    Scope
	Provider string
	Attached bool
	Seed     string
	Attacher string
	// ConfigRevision is the first that has the change.
	ConfigRevision int64
	// LeaseEnd is when the last keys given to the sandbox lapse. It is nil if there were none.
	LeaseEnd *timestamppb.Timestamp
}

func (tx Tx) attachments(where string, args ...any) (attachments []Attachment, err error) {
	err = tx.sql.Each(func(row sqlstore.Scanner) error {
		var a Attachment
		var leaseEnd int64
		err := row.Scan(&a.Scope.Workspace, &a.Scope.ID, &a.Provider, &a.Attached, &a.Seed, &a.Attacher, &a.ConfigRevision, &leaseEnd)
		a.LeaseEnd = fromNanos(leaseEnd)
		attachments = append(attachments, a)
		return err
	}, `SELECT workspace, scope, provider, attached, seed, attacher, config_revision, lease_end FROM attachments `+where, args...)
	return attachments, err
}

// Attachment returns nil if the provider was never attached there.
func (tx Tx) Attachment(scope Scope, provider string) (*Attachment, error) {
	found, err := tx.attachments(`WHERE workspace = $1 AND scope = $2 AND provider = $3`, scope.Workspace, scope.ID, provider)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

// AttachedTo returns what is attached to a sandbox now, by provider.
func (tx Tx) AttachedTo(scope Scope) ([]Attachment, error) {
	return tx.attachments(`WHERE workspace = $1 AND scope = $2 AND attached ORDER BY provider`, scope.Workspace, scope.ID)
}

// AttachmentsOf returns where a provider is attached now.
func (tx Tx) AttachmentsOf(p *Provider) ([]Attachment, error) {
	return tx.attachments(`WHERE workspace = $1 AND provider = $2 AND attached ORDER BY scope`, p.Workspace, p.Name)
}

// PutAttachment stores a change, and keeps the end of any lease. Only admission may call it.
func (tx Tx) PutAttachment(a Attachment) error {
	return tx.sql.Exec(`INSERT INTO attachments (workspace, scope, provider, attached, seed, attacher, config_revision, lease_end)
		VALUES ($1, $2, $3, $4, $5, $6, $7, 0) ON CONFLICT (workspace, scope, provider) DO UPDATE
		SET attached = excluded.attached, seed = excluded.seed, attacher = excluded.attacher, config_revision = excluded.config_revision`,
		a.Scope.Workspace, a.Scope.ID, a.Provider, a.Attached, a.Seed, a.Attacher, a.ConfigRevision)
}

// ExtendLease notes that a sandbox may hold the keys of what is attached now until the given time.
func (tx Tx) ExtendLease(scope Scope, end time.Time) error {
	return tx.sql.Exec(`UPDATE attachments SET lease_end = $3 WHERE workspace = $1 AND scope = $2 AND attached AND lease_end < $3`,
		scope.Workspace, scope.ID, end.UnixNano())
}
