// Package providers keeps providers and their keys. The values go to the credential
// store and come back only for a supervisor's lease or a refresh; the gateway's own
// database holds their ids.
package providers

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/replicas"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/sqlstore"
	"github.com/openshell/openshell/policy"
	credstorev1 "github.com/openshell/openshell/proto/openshell/credstore/v1"
)

const (
	// abandonAfter is far longer than a change takes, so only a crash leaves a secret loose for so long.
	abandonAfter = time.Hour
	sweepBatch   = 100
	sweepTimeout = 15 * time.Second
)

// Keeper is safe for concurrent use.
type Keeper struct {
	DB       *store.DB
	Secrets  credstorev1.CredentialStoreServiceClient
	Policies *policies.Keeper
	Journal  *journal.Journal
	Logger   *slog.Logger
	// Lease is how long a supervisor may keep keys without asking again.
	Lease time.Duration
	// Issuers reaches token URLs.
	Issuers *Issuers
	// Replica is nil in a gateway that has its database to itself.
	Replica *replicas.Member

	minting minting
	// unswept says that the last sweep failed.
	unswept atomic.Bool
}

// Ref names a provider.
type Ref struct{ Workspace, Name string }

// edit is one change to one provider.
type edit struct {
	Ref
	author, verb string
	// secrets are stored first. apply gets their ids under the same names.
	secrets map[string][]byte
	// apply returns the new record, given the old or nil. Returning nil deletes the provider.
	apply func(tx store.Tx, old *store.Provider, ids map[string]string) (*store.Provider, error)
	// quiet marks a change that no sandbox need hear of.
	quiet bool
}

// commit stores new secrets, then the record, and only then deletes the secrets that it replaced.
// Whatever step fails, the provider is as it was or as it should be.
func (k *Keeper) commit(ctx context.Context, e edit) (record *store.Provider, err error) {
	// A change that adds no secret, such as a removal, works while the store is away.
	location, err := k.Location(ctx)
	if err != nil && (len(e.secrets) > 0 || e.verb == "created") {
		return nil, err
	}
	ids := map[string]string{}
	for name := range e.secrets {
		ids[name] = uuid.NewString()
	}
	loosenAll := func(after time.Time) error {
		return k.DB.Write(context.WithoutCancel(ctx), func(tx store.Tx) (err error) {
			if len(ids) > 0 || e.verb == "created" {
				if err := checkLocation(tx, location); err != nil {
					return err
				}
			}
			for _, id := range ids {
				err = errors.Join(err, tx.Loosen(store.LooseSecret{Workspace: e.Workspace, ID: id, Location: location}, after))
			}
			return err
		})
	}
	if err := loosenAll(time.Now().Add(abandonAfter)); err != nil {
		return nil, err
	}
	defer k.sweep(ctx)
	err = nil
	for name, value := range e.secrets {
		if err == nil {
			_, err = k.Secrets.CreateSecret(ctx, &credstorev1.CreateSecretRequest{Name: secretName(e.Workspace, ids[name]), Value: value})
			err = storeFailure(err)
		}
	}
	if err == nil {
		err = k.DB.WriteSynced(ctx, func(tx store.Tx) (err error) {
			record, err = k.write(tx, e, location, ids)
			return err
		})
	}
	// A write that lost its database may have committed. If it has not, the first marks stand.
	if err != nil && !errors.Is(err, sqlstore.ErrUnavailable) {
		_ = loosenAll(time.Now()) // if this fails too, they go an hour later
	}
	return record, err
}

// Location says where new secrets go.
func (k *Keeper) Location(ctx context.Context) (string, error) {
	response, err := k.Secrets.GetLocation(ctx, &credstorev1.GetLocationRequest{})
	return response.GetLocation(), storeFailure(err)
}

// checkLocation catches a gateway that was started without the settings of its store, or whose store lost its database.
func checkLocation(tx store.Tx, location string) error {
	other, err := tx.ProviderElsewhere(location)
	if err != nil || other == nil {
		return err
	}
	return fault.InUse.New("this gateway would keep keys in %q, but those of provider %s are in %q; run `openshell gateway stop`, then set "+
		"OPENSHELL_CREDSTORE_* and OPENSHELL_VAULT_* as before, or restore credentials.db if it was lost. "+
		"To use the new store instead, delete every provider and create them again", location, other.Name, other.Location)
}

// onlyValuesChanged reports whether a change cannot alter any policy, and so cannot be refused for one.
func onlyValuesChanged(old, record *store.Provider) bool {
	for variable := range record.Keys {
		if old == nil || old.Keys[variable] == nil {
			return false
		}
	}
	return old != nil && maps.Equal(old.Config, record.Config)
}

func (k *Keeper) write(tx store.Tx, e edit, location string, ids map[string]string) (*store.Provider, error) {
	old, err := tx.Provider(e.Workspace, e.Name)
	if err != nil {
		return nil, err
	}
	touched := old.SecretIDs()
	record, err := e.apply(tx, old, ids)
	if err != nil {
		return nil, err
	}
	if old != nil {
		location = old.Location
	} else {
		record.Location = location
	}
	for _, id := range ids {
		touched = append(touched, id)
	}
	for _, id := range touched {
		if secret := (store.LooseSecret{Workspace: e.Workspace, ID: id, Location: location}); slices.Contains(record.SecretIDs(), id) {
			err = errors.Join(err, tx.ForgetLoose(secret))
		} else {
			err = errors.Join(err, tx.Loosen(secret, time.Now()))
		}
	}
	if err != nil {
		return nil, err
	}
	k.Journal.RecordInWorkspace(tx, e.Workspace, journal.Config("PROVIDER_"+strings.ToUpper(e.verb), e.author, nil, "provider "+e.Name+" "+e.verb+" by "+e.author))
	if record == nil {
		return nil, tx.DeleteProvider(old)
	}
	if err := tx.PutProvider(record); err != nil || e.quiet {
		return record, err
	}
	return record, k.Readmit(tx, record, e.author, onlyValuesChanged(old, record))
}

// Readmit puts a provider that has changed, or whose profile has, through the admission of each of its sandboxes.
func (k *Keeper) Readmit(tx store.Tx, record *store.Provider, author string, keysOnly bool) error {
	attachments, err := tx.AttachmentsOf(record)
	if err != nil {
		return err
	}
	var awaiting error
	for _, attachment := range attachments {
		sandbox, err := tx.Sandbox(attachment.Scope.ID)
		if err != nil {
			return err
		}
		_, err = k.Policies.Admit(tx, policies.Change{
			Sandbox: sandbox, From: policy.Provenance{Origin: policy.OriginProfile, Author: author}, Altered: record.Name, KeysOnly: keysOnly,
		})
		switch {
		case errors.Is(err, store.ErrAwaiting):
			awaiting = err // the others' proofs can be had in the same pause
		case fault.InvalidPolicy.Is(err):
			return fault.InvalidPolicy.New("that would leave sandbox %s, which has provider %s, with an invalid policy: %v", sandbox.Name, record.Name, err)
		case err != nil:
			return err
		}
	}
	return awaiting
}

// sweep deletes loose secrets. What it cannot delete now, [Keeper.KeepFresh] tries again.
func (k *Keeper) sweep(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	loose, err := k.looseSecrets(ctx)
	for _, secret := range loose {
		if err == nil {
			_, err = k.Secrets.DeleteSecret(ctx, &credstorev1.DeleteSecretRequest{Name: secretName(secret.Workspace, secret.ID)})
		}
		if err == nil {
			err = k.DB.Write(ctx, func(tx store.Tx) error { return tx.ForgetLoose(secret) })
		}
	}
	if failedBefore := k.unswept.Swap(err != nil); err != nil && !failedBefore {
		if !errors.Is(ctx.Err(), context.Canceled) {
			k.Logger.Warn("secrets that are no longer used may still be stored", "error", err)
		}
		k.DB.Notify(store.ProvidersTopic)
	}
}

// looseSecrets leaves the store alone if there are none, so that a user with no provider gets no database.
func (k *Keeper) looseSecrets(ctx context.Context) (loose []store.LooseSecret, err error) {
	var some bool
	err = k.DB.Read(ctx, func(tx store.Tx) (err error) {
		some, err = tx.HasLooseSecrets()
		return err
	})
	if err != nil || !some {
		return nil, err
	}
	location, err := k.Location(ctx)
	if err != nil {
		return nil, err
	}
	err = k.DB.Read(ctx, func(tx store.Tx) (err error) {
		loose, err = tx.LooseSecrets(location, sweepBatch)
		return err
	})
	return loose, err
}

func secretName(workspace, id string) *credstorev1.SecretName {
	return &credstorev1.SecretName{Workspace: workspace, Id: id}
}

func (k *Keeper) secret(ctx context.Context, workspace, id string) ([]byte, error) {
	response, err := k.Secrets.GetSecret(ctx, &credstorev1.GetSecretRequest{Name: secretName(workspace, id)})
	return response.GetValue(), storeFailure(err)
}

func storeFailure(err error) error {
	if status.Code(err) == codes.NotFound {
		return fault.SecretMissing.New("the credential store does not have the value; restore its earlier settings or data, or else delete the provider and create it again")
	}
	return fault.Passed("CREDENTIAL_STORE_REFUSED", err)
}

// RotateStoreKey puts every secret under a new encryption key, and says how many there are.
func (k *Keeper) RotateStoreKey(ctx context.Context, author string) (int64, error) {
	response, err := k.Secrets.RotateKey(ctx, &credstorev1.RotateKeyRequest{})
	if err != nil {
		return 0, storeFailure(err)
	}
	return response.GetSecrets(), k.DB.WriteSynced(context.WithoutCancel(ctx), func(tx store.Tx) error {
		return k.Journal.RecordNow(tx, nil, journal.Config("STORE_KEY_ROTATED", author, nil, "the credential store's key was rotated by "+author))
	})
}
