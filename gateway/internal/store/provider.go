package store

import (
	"encoding/json"
	"time"

	"github.com/openshell/openshell/internal/sqlstore"
	"github.com/openshell/openshell/policy"
)

// ProvidersTopic is notified when any provider changes.
const ProvidersTopic = "providers"

// Provider is the record of one provider. Its JSON form is a stored format: add fields, and rename none.
type Provider struct {
	Workspace     string            `json:"workspace"`
	Name          string            `json:"name"`
	UID           string            `json:"uid"`
	Type          string            `json:"type"`
	GlobalProfile bool              `json:"global_profile"`
	Config        map[string]string `json:"config"`
	// Keys are by variable.
	Keys map[string]*Key `json:"keys"`
	// Location names the credential store that has its secrets.
	Location string    `json:"location"`
	Version  int64     `json:"version"`
	Created  time.Time `json:"created"`
}

// Key says where one value is kept, and what is known of it.
type Key struct {
	// SecretID is empty until refresh has minted a value.
	SecretID string    `json:"secret_id"`
	Expires  time.Time `json:"expires,omitzero"`
	// Entered is where the profile let the key go when a person gave it.
	Entered policy.Reach `json:"entered"`
	// Minted says that refresh got the value, and not a person.
	Minted  bool     `json:"minted,omitempty"`
	Refresh *Refresh `json:"refresh,omitempty"`
}

// Refresh is how a key is minted, and how that last went.
type Refresh struct {
	Strategy   string `json:"strategy"`
	MaterialID string `json:"material_id"`
	// TokenURL is the profile's when the material was given. The material goes nowhere else.
	TokenURL    string    `json:"token_url"`
	Last        time.Time `json:"last,omitzero"`
	Next        time.Time `json:"next,omitzero"`
	Recovery    string    `json:"recovery,omitempty"`
	FailureCode string    `json:"failure_code,omitempty"`
	LastError   string    `json:"last_error,omitempty"`
}

// ProfileWorkspace is the workspace from which its profile is looked up.
func (p *Provider) ProfileWorkspace() string {
	if p.GlobalProfile {
		return AllWorkspaces
	}
	return p.Workspace
}

// SecretIDs returns every secret that the provider names. The receiver may be nil.
func (p *Provider) SecretIDs() (ids []string) {
	if p == nil {
		return nil
	}
	for _, key := range p.Keys {
		if key.SecretID != "" {
			ids = append(ids, key.SecretID)
		}
		if key.Refresh != nil {
			ids = append(ids, key.Refresh.MaterialID)
		}
	}
	return ids
}

// NextRefresh is when the first of its keys is due, or zero.
func (p *Provider) NextRefresh() (next time.Time) {
	for _, key := range p.Keys {
		if r := key.Refresh; r != nil && !r.Next.IsZero() && (next.IsZero() || r.Next.Before(next)) {
			next = r.Next
		}
	}
	return next
}

func (tx Tx) providers(where string, args ...any) (providers []*Provider, err error) {
	err = tx.sql.Each(func(row sqlstore.Scanner) error {
		var record []byte
		if err := row.Scan(&record); err != nil {
			return err
		}
		providers = append(providers, &Provider{})
		return json.Unmarshal(record, providers[len(providers)-1])
	}, `SELECT record FROM providers `+where, args...)
	return providers, err
}

// Provider returns nil if there is none.
func (tx Tx) Provider(workspace, name string) (*Provider, error) {
	return first(tx.providers(`WHERE workspace = $1 AND name = $2`, workspace, name))
}

// Providers returns a page of those that sort after the given workspace and name, in one workspace or in [AllWorkspaces].
func (tx Tx) Providers(workspace, afterWorkspace, afterName string, limit int) ([]*Provider, error) {
	return tx.providers(`WHERE $1 IN (workspace, $2) AND (workspace, name) > ($3, $4) ORDER BY workspace, name LIMIT $5`,
		workspace, AllWorkspaces, afterWorkspace, afterName, limit)
}

// ProvidersOfType returns them in one workspace or in [AllWorkspaces].
func (tx Tx) ProvidersOfType(workspace, profileID string) ([]*Provider, error) {
	return tx.providers(`WHERE $1 IN (workspace, $2) AND type = $3 ORDER BY workspace, name`, workspace, AllWorkspaces, profileID)
}

// ProvidersToRefresh returns those with a key that will be due, soonest first.
func (tx Tx) ProvidersToRefresh(limit int) ([]*Provider, error) {
	return tx.providers(`WHERE next_refresh <> 0 ORDER BY next_refresh LIMIT $1`, limit)
}

// ProviderElsewhere returns some provider whose secrets are in another store, or nil.
func (tx Tx) ProviderElsewhere(location string) (*Provider, error) {
	return first(tx.providers(`WHERE location <> $1 LIMIT 1`, location))
}

func first[T any](found []*T, err error) (*T, error) {
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// PutProvider stores a new or changed provider, with the next version.
func (tx Tx) PutProvider(p *Provider) error {
	p.Version++
	record, err := json.Marshal(p)
	if err != nil {
		return err
	}
	tx.sql.Notify(ProvidersTopic)
	return tx.sql.Exec(`INSERT INTO providers (workspace, name, type, next_refresh, record, location) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (workspace, name) DO UPDATE SET next_refresh = excluded.next_refresh, record = excluded.record`,
		p.Workspace, p.Name, p.Type, nanosOf(p.NextRefresh()), string(record), p.Location)
}

// DeleteProvider removes a provider, but not its past attachments: a detach may still be unconfirmed.
func (tx Tx) DeleteProvider(p *Provider) error {
	return tx.sql.Exec(`DELETE FROM providers WHERE workspace = $1 AND name = $2`, p.Workspace, p.Name)
}

func nanosOf(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

// LooseSecret is one that no provider names.
type LooseSecret struct{ Workspace, ID, Location string }

// Loosen marks a secret for deletion at the given time.
func (tx Tx) Loosen(secret LooseSecret, after time.Time) error {
	return tx.sql.Exec(`INSERT INTO loose_secrets (workspace, id, delete_after, location) VALUES ($1, $2, $3, $4)
		ON CONFLICT (workspace, id) DO UPDATE SET delete_after = excluded.delete_after`, secret.Workspace, secret.ID, nanosOf(after), secret.Location)
}

// ForgetLoose removes the mark from a secret that is now in use, or deleted.
func (tx Tx) ForgetLoose(secret LooseSecret) error {
	return tx.sql.Exec(`DELETE FROM loose_secrets WHERE workspace = $1 AND id = $2`, secret.Workspace, secret.ID)
}

// HasLooseSecrets reports whether any store has one.
func (tx Tx) HasLooseSecrets() (some bool, err error) {
	err = tx.sql.Row(`SELECT EXISTS (SELECT 1 FROM loose_secrets)`).Scan(&some)
	return some, err
}

// LooseSecrets returns those in one store whose time has come.
func (tx Tx) LooseSecrets(location string, limit int) (secrets []LooseSecret, err error) {
	err = tx.sql.Each(func(row sqlstore.Scanner) error {
		secret := LooseSecret{Location: location}
		err := row.Scan(&secret.Workspace, &secret.ID)
		secrets = append(secrets, secret)
		return err
	}, `SELECT workspace, id FROM loose_secrets WHERE delete_after <= $1 AND location = $2 LIMIT $3`, time.Now().UnixNano(), location, limit)
	return secrets, err
}
