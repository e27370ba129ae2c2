package providers

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/google/uuid"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/lazyregexp"
	"github.com/openshell/openshell/policy"
)

// The format's limits.
const (
	maxKeys          = 32
	maxConfigEntries = 64
	maxValueBytes    = 8192
)

// maxProviders is for one workspace. A change to a profile reads all of its providers in one transaction.
const maxProviders = 1000

var (
	providerName = lazyregexp.New(`^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$`)
	settingName  = lazyregexp.New(`^[A-Za-z_][A-Za-z0-9_.-]{0,255}$`)
)

// Values are a provider's keys and settings. An empty one removes its entry.
type Values struct {
	Credentials, Config map[string]string
	// Expiries are by variable. The zero time clears one.
	Expiries map[string]time.Time
}

func (v Values) secrets() (map[string][]byte, error) {
	if len(v.Credentials) > maxKeys {
		return nil, fault.InvalidRequest.New("a provider has at most %d credentials", maxKeys)
	}
	secrets := map[string][]byte{}
	for name, value := range v.Credentials {
		if len(value) > maxValueBytes {
			return nil, fault.InvalidRequest.New("a credential has at most %d bytes; check that this is the key alone", maxValueBytes)
		}
		if !usable(value) {
			return nil, fault.InvalidRequest.New("a credential must be one line, with no space at either end; look for a stray line break")
		}
		if value != "" {
			secrets[name] = []byte(value)
		}
	}
	return secrets, nil
}

func usable(value string) bool {
	return len(value) <= maxValueBytes && !strings.ContainsFunc(value, unicode.IsControl) && strings.TrimSpace(value) == value
}

// Create makes a provider from a record that has its name and type.
func (k *Keeper) Create(ctx context.Context, author string, record *store.Provider, values Values, keysComeLater bool) (*store.Provider, error) {
	if !providerName.MatchString(record.Name) {
		return nil, fault.InvalidRequest.New("%.80q cannot be a provider's name; use up to 253 letters, digits, '.', '_' and '-'", record.Name)
	}
	secrets, err := values.secrets()
	if err != nil {
		return nil, err
	}
	return k.commit(ctx, edit{Ref: Ref{record.Workspace, record.Name}, author: author, verb: "created", secrets: secrets,
		apply: func(tx store.Tx, old *store.Provider, ids map[string]string) (*store.Provider, error) {
			if old != nil {
				return nil, fault.ProviderExists.New("provider %q already exists; choose another name, or change it with `openshell provider update`", old.Name)
			}
			if _, count, _, err := tx.Contents(record.Workspace); err != nil {
				return nil, err
			} else if count >= maxProviders {
				return nil, fault.InvalidRequest.New("a workspace holds at most %d providers; delete some", maxProviders)
			}
			record.UID, record.Created, record.Keys, record.Config = uuid.NewString(), time.Now(), map[string]*store.Key{}, map[string]string{}
			described, err := applyValues(tx, record, values, ids)
			if err != nil {
				return nil, err
			}
			return record, checkComplete(described.Profile, record, keysComeLater)
		}})
}

func checkComplete(profile *policy.Profile, record *store.Provider, keysComeLater bool) error {
	for _, c := range profile.Credentials {
		if c.TokenGrant != nil {
			return fault.InvalidRequest.New("profile %s has a token_grant, and SPIFFE token grants are not supported yet", profile.ID)
		}
		given := slices.ContainsFunc(c.Variables(), func(variable string) bool { return record.Keys[variable] != nil })
		if c.Required && !given && !keysComeLater && len(c.Variables()) > 0 {
			return fault.InvalidRequest.New("profile %s needs %s; set that variable and add --from-existing, or add --runtime-credentials if refresh will supply it",
				profile.ID, strings.Join(c.Variables(), " or "))
		}
	}
	return nil
}

// Update changes some of a provider's values.
func (k *Keeper) Update(ctx context.Context, author string, at Ref, values Values) (*store.Provider, error) {
	secrets, err := values.secrets()
	if err != nil {
		return nil, err
	}
	return k.commit(ctx, edit{Ref: at, author: author, verb: "updated", secrets: secrets,
		apply: existing(at, func(tx store.Tx, record *store.Provider, ids map[string]string) error {
			had := maps.Clone(record.Keys)
			described, err := applyValues(tx, record, values, ids)
			for variable := range had {
				// An unset variable in KEY=$VALUE must not cost the key.
				if err == nil && record.Keys[variable] == nil && cmp.Or(described.Profile.CredentialFor(variable), &policy.Credential{}).Required {
					return fault.InvalidRequest.New("an empty value would remove %s, which profile %s requires; give a value, or detach or delete the provider", variable, record.Type)
				}
			}
			return err
		})})
}

// existing makes an edit's apply from a change to a provider that must exist.
func existing(at Ref, change func(store.Tx, *store.Provider, map[string]string) error) func(store.Tx, *store.Provider, map[string]string) (*store.Provider, error) {
	return func(tx store.Tx, _ *store.Provider, ids map[string]string) (*store.Provider, error) {
		record, err := policies.FindProvider(tx, at.Workspace, at.Name)
		if err != nil {
			return nil, err
		}
		return record, change(tx, record, ids)
	}
}

func applyValues(tx store.Tx, record *store.Provider, values Values, ids map[string]string) (policy.Provider, error) {
	described, err := policies.Describe(tx, record)
	if err != nil {
		return described, err
	}
	// The settings first: they can change where a key goes. described shares their map.
	if err := applyConfig(described.Profile, record, values.Config); err != nil {
		return described, err
	}
	for name := range values.Credentials {
		variable, err := variableFor(described.Profile, record, name)
		if err != nil {
			return described, err
		}
		// A running process may hold the placeholder of the same credential under another of its names.
		variables := []string{variable}
		if c := described.Profile.CredentialFor(variable); c != nil {
			for _, alias := range c.Variables() {
				if _, named := values.Credentials[alias]; !named && record.Keys[alias] != nil {
					variables = append(variables, alias)
				}
			}
		}
		for _, variable := range variables {
			switch old := record.Keys[variable]; {
			case old != nil && old.Refresh != nil:
				return described, errManaged(record, variable)
			case ids[name] == "":
				delete(record.Keys, variable)
			default:
				record.Keys[variable] = &store.Key{SecretID: ids[name], Entered: described.Reach(variable)}
			}
		}
	}
	if len(record.Keys) > maxKeys {
		return described, fault.InvalidRequest.New("a provider has at most %d credentials", maxKeys)
	}
	for variable, expires := range values.Expiries {
		switch key := record.Keys[variable]; {
		case key == nil:
			return described, fault.InvalidRequest.New("provider %s has no credential %.80q to expire; see `openshell provider get`", record.Name, variable)
		case key.Refresh != nil:
			return described, errManaged(record, variable)
		default:
			for _, alias := range record.Keys {
				if alias.SecretID == key.SecretID {
					alias.Expires = expires
				}
			}
		}
	}
	return described, nil
}

func errManaged(record *store.Provider, variable string) error {
	return fault.InvalidRequest.New("%s is managed by refresh; first run `openshell provider refresh delete %s --credential-key %[1]s`", variable, record.Name)
}

// variableFor does not repeat an unknown name: it may be a value, typed in the wrong place.
func variableFor(profile *policy.Profile, record *store.Provider, name string) (string, error) {
	if profile.CredentialFor(name) != nil || record.Keys[name] != nil {
		return name, nil
	}
	var known []string
	for _, c := range profile.Credentials {
		if c.Name == name && len(c.Variables()) > 0 {
			return c.Variables()[0], nil
		}
		known = append(known, c.Variables()...)
	}
	return "", fault.InvalidRequest.New("profile %s has no credential of that name; it takes %s", profile.ID, cmp.Or(strings.Join(known, ", "), "none"))
}

func applyConfig(profile *policy.Profile, record *store.Provider, config map[string]string) error {
	for name, value := range config {
		switch {
		case !settingName.MatchString(name) || !strings.ContainsAny(name, ".-") && !policy.IsProviderVariable(name) || !usable(value):
			return fault.InvalidRequest.New("the setting %.80q needs a plain name, not one such as PATH that the sandbox needs, and a one-line value of at most %d bytes", name, maxValueBytes)
		case profile.CredentialFor(name) != nil:
			return fault.InvalidRequest.New("%s is a credential, and the sandbox can read settings; give it with --credential", name)
		case value == "":
			delete(record.Config, name)
		default:
			record.Config[name] = value
		}
	}
	if len(record.Config) > maxConfigEntries {
		return fault.InvalidRequest.New("a provider has at most %d settings", maxConfigEntries)
	}
	return nil
}

// Delete removes a provider that no sandbox has, and its secrets. It warns if those must wait.
func (k *Keeper) Delete(ctx context.Context, author string, at Ref) (warnings []string, err error) {
	var location string
	_, err = k.commit(ctx, edit{Ref: at, author: author, verb: "deleted", apply: func(tx store.Tx, _ *store.Provider, _ map[string]string) (*store.Provider, error) {
		record, err := policies.FindProvider(tx, at.Workspace, at.Name)
		if err != nil {
			return nil, err
		}
		location = record.Location
		return nil, CheckDetached(tx, record)
	}})
	if current, _ := k.Location(ctx); err == nil && (k.unswept.Load() || current != location) {
		warnings = []string{fmt.Sprintf("the keys of %s are still in %q, which is sealed, away, lost or not this gateway's store; they go once a gateway can reach it", at.Name, location)}
	}
	return warnings, err
}

// CheckDetached fails if some sandbox has the provider.
func CheckDetached(tx store.Tx, record *store.Provider) error {
	attachments, err := tx.AttachmentsOf(record)
	if err != nil || len(attachments) == 0 {
		return err
	}
	sandbox, err := tx.Sandbox(attachments[0].Scope.ID)
	if err != nil {
		return err
	}
	return fault.InUse.New("provider %s is attached to %d sandbox(es); first run `openshell sandbox provider detach %s %[1]s`", record.Name, len(attachments), sandbox.Name)
}
