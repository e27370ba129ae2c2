// Package providers keeps providers and their keys. The values go to the credential
// store and come back only for a supervisor's lease or a refresh; the gateway's own
// database holds their ids.
package providers

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/store"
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
	Journal  journal.Journal
	Logger   *slog.Logger
	// Lease is how long a supervisor may keep keys without asking again.
	Lease time.Duration
	// Issuers reaches token URLs.
	Issuers *Issuers

	minting minting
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
	// keysOnly marks a change that cannot alter any policy, and quiet one that no sandbox need hear of.
	keysOnly, quiet bool
}

// commit stores new secrets, then the record, and only then deletes the secrets that it replaced.
// Whatever step fails, the provider is as it was or as it should be.
func (k *Keeper) commit(ctx context.Context, e edit) (record *store.Provider, err error) {
	ids := map[string]string{}
	for name := range e.secrets {
		ids[name] = uuid.NewString()
	}
	loosenAll := func(after time.Time) error {
		return k.DB.Write(context.WithoutCancel(ctx), func(tx store.Tx) (err error) {
			for _, id := range ids {
				err = errors.Join(err, tx.Loosen(store.LooseSecret{Workspace: e.Workspace, ID: id}, after))
			}
			return err
		})
	}
	if err := loosenAll(time.Now().Add(abandonAfter)); err != nil {
		return nil, err
	}
	defer k.sweep(ctx)
	for name, value := range e.secrets {
		if err == nil {
			_, err = k.Secrets.CreateSecret(ctx, &credstorev1.CreateSecretRequest{Name: secretName(e.Workspace, ids[name]), Value: value})
			err = storeFailure(err)
		}
	}
	if err == nil {
		err = k.DB.WriteSynced(ctx, func(tx store.Tx) (err error) {
			record, err = k.write(tx, e, ids)
			return err
		})
	}
	if err != nil {
		_ = loosenAll(time.Now()) // if this fails too, they go an hour later
	}
	return record, err
}

func (k *Keeper) write(tx store.Tx, e edit, ids map[string]string) (*store.Provider, error) {
	old, err := tx.Provider(e.Workspace, e.Name)
	if err != nil {
		return nil, err
	}
	touched := old.SecretIDs()
	record, err := e.apply(tx, old, ids)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		touched = append(touched, id)
	}
	for _, id := range touched {
		if secret := (store.LooseSecret{Workspace: e.Workspace, ID: id}); slices.Contains(record.SecretIDs(), id) {
			err = errors.Join(err, tx.ForgetLoose(secret))
		} else {
			err = errors.Join(err, tx.Loosen(secret, time.Now()))
		}
	}
	if err != nil {
		return nil, err
	}
	k.Journal.RecordOnCommit(tx, nil, journal.Config("PROVIDER_"+strings.ToUpper(e.verb), e.author, nil, "provider "+e.Name+" "+e.verb+" by "+e.author))
	if record == nil {
		return nil, tx.DeleteProvider(old)
	}
	if err := tx.PutProvider(record); err != nil || e.quiet {
		return record, err
	}
	return record, k.Readmit(tx, record, e.author, e.keysOnly)
}

// Readmit puts a provider that has changed, or whose profile has, through the admission of each of its sandboxes.
func (k *Keeper) Readmit(tx store.Tx, record *store.Provider, author string, keysOnly bool) error {
	attachments, err := tx.AttachmentsOf(record)
	if err != nil {
		return err
	}
	for _, attachment := range attachments {
		sandbox, err := tx.Sandbox(attachment.Scope.ID)
		if err != nil {
			return err
		}
		_, err = k.Policies.Admit(tx, policies.Change{
			Sandbox: sandbox, From: policy.Provenance{Origin: policy.OriginProfile, Author: author}, Altered: record.Name, KeysOnly: keysOnly,
		})
		if fault.InvalidPolicy.Is(err) {
			return fault.InvalidPolicy.New("that would leave sandbox %s, which has provider %s, with an invalid policy: %v", sandbox.Name, record.Name, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// sweep deletes loose secrets. What it cannot delete now, it will at a later change or start.
func (k *Keeper) sweep(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	var loose []store.LooseSecret
	err := k.DB.Read(ctx, func(tx store.Tx) (err error) {
		loose, err = tx.LooseSecrets(sweepBatch)
		return err
	})
	for _, secret := range loose {
		if err == nil {
			_, err = k.Secrets.DeleteSecret(ctx, &credstorev1.DeleteSecretRequest{Name: secretName(secret.Workspace, secret.ID)})
		}
		if err == nil {
			err = k.DB.Write(ctx, func(tx store.Tx) error { return tx.ForgetLoose(secret) })
		}
	}
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		k.Logger.Warn("secrets that are no longer used are still stored", "error", err)
	}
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
		return fault.SecretMissing.New("the credential store does not have the value; if its settings changed, restore them, or else enter the value again")
	}
	return fault.Passed("CREDENTIAL_STORE_REFUSED", err)
}

// RotateStoreKey puts every secret under a new encryption key, and says how many there are.
func (k *Keeper) RotateStoreKey(ctx context.Context, author string) (int64, error) {
	response, err := k.Secrets.RotateKey(ctx, &credstorev1.RotateKeyRequest{})
	if err == nil {
		k.Journal.Record(nil, journal.Config("STORE_KEY_ROTATED", author, nil, "the credential store's key was rotated by "+author))
	}
	return response.GetSecrets(), storeFailure(err)
}
