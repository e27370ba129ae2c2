package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/providers"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

const (
	maxProfiles = 256
	// maxProfileBytes is for the canonical form, so that all that a workspace sees fit one reply.
	maxProfileBytes = 30 << 10
)

func parseProfileScope(scope string) (workspace string, err error) {
	if scope == globalScope {
		return store.AllWorkspaces, nil
	}
	return parseParent(scope)
}

func profileResource(p store.Profile) *gatewayv1.Profile {
	return &gatewayv1.Profile{Id: p.ID, Global: p.Workspace == store.AllWorkspaces, ResourceVersion: p.Version, Document: p.Document}
}

func findProfile(tx store.Tx, workspace, id string) (*store.Profile, error) {
	found, err := tx.Profile(workspace, id)
	if err == nil && found == nil {
		err = fault.NoProfile.New("profile %.80q not found; see `openshell profile list`", id)
	}
	return found, err
}

// findOwnProfile does not let a change that was meant for a workspace reach a global profile.
func findOwnProfile(tx store.Tx, workspace, id string) (*store.Profile, error) {
	found, err := findProfile(tx, workspace, id)
	if err == nil && found.Workspace != workspace {
		err = fault.NoProfile.New("profile %q is global; add --global", id)
	}
	return found, err
}

func (s *server) GetProfile(ctx context.Context, request *gatewayv1.GetProfileRequest) (profile *gatewayv1.Profile, err error) {
	workspace, err := parseProfileScope(request.GetScope())
	if err != nil {
		return nil, err
	}
	err = s.DB.Read(ctx, func(tx store.Tx) error {
		found, err := findProfile(tx, workspace, request.GetId())
		if err == nil {
			profile = profileResource(*found)
		}
		return err
	})
	return profile, err
}

func (s *server) ListProfiles(ctx context.Context, request *gatewayv1.ListProfilesRequest) (*gatewayv1.ListProfilesResponse, error) {
	workspace, err := parseProfileScope(request.GetScope())
	if err != nil {
		return nil, err
	}
	response := &gatewayv1.ListProfilesResponse{}
	return response, s.DB.Read(ctx, func(tx store.Tx) error {
		profiles, err := tx.Profiles(workspace, "")
		for _, p := range profiles {
			response.Profiles = append(response.Profiles, profileResource(p))
		}
		return err
	})
}

// profileEdit is one transaction's changes to a scope's profiles.
type profileEdit struct {
	*server
	tx                store.Tx
	workspace, author string
	result            *gatewayv1.ProfileChange
}

func (s *server) editProfiles(ctx context.Context, scope string, change func(profileEdit) error) (*gatewayv1.ProfileChange, error) {
	workspace, err := parseProfileScope(scope)
	if err != nil {
		return nil, err
	}
	result := &gatewayv1.ProfileChange{}
	return result, s.DB.WriteSynced(ctx, func(tx store.Tx) error {
		result.Reset() // it may run again
		return change(profileEdit{s, tx, workspace, authz.Caller(ctx).Subject, result})
	})
}

func parseProfile(document string) (*policy.Profile, error) {
	profile, _, err := policy.ParseProfile("profile", []byte(document))
	if err != nil {
		return nil, fault.InvalidRequest.New("%v", err)
	}
	return profile, nil
}

func (s *server) ImportProfiles(ctx context.Context, request *gatewayv1.ImportProfilesRequest) (*gatewayv1.ProfileChange, error) {
	return s.editProfiles(ctx, request.GetScope(), func(e profileEdit) error {
		count, err := e.tx.CountProfiles(e.workspace)
		if err != nil {
			return err
		}
		if count+len(request.GetDocuments()) > maxProfiles {
			return fault.InvalidRequest.New("a workspace, or the gateway, holds at most %d profiles; delete some", maxProfiles)
		}
		for _, document := range request.GetDocuments() {
			profile, err := parseProfile(document)
			if err != nil {
				return err
			}
			if other, err := e.tx.Profile(e.workspace, profile.ID); err != nil {
				return err
			} else if other != nil && other.Workspace == e.workspace {
				return fault.ProfileExists.New("profile %q already exists, so nothing was imported; change it with `openshell profile update`", profile.ID)
			}
			if err := e.put(profile, 1, "imported"); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *server) UpdateProfile(ctx context.Context, request *gatewayv1.UpdateProfileRequest) (*gatewayv1.ProfileChange, error) {
	profile, err := parseProfile(request.GetDocument())
	if err != nil {
		return nil, err
	}
	if profile.ID != request.GetId() {
		return nil, fault.InvalidRequest.New("the file's id is %q, not %.80q; a profile cannot be renamed", profile.ID, request.GetId())
	}
	given := int64(profile.ResourceVersion) // put changes it, and the transaction may run again
	return s.editProfiles(ctx, request.GetScope(), func(e profileEdit) error {
		old, err := findOwnProfile(e.tx, e.workspace, profile.ID)
		if err != nil {
			return err
		}
		if given != old.Version {
			return fault.StaleVersion.New("the profile is at resource_version %d and the file says %d; start from `openshell profile export %s`, so that no change is lost",
				old.Version, given, profile.ID)
		}
		return e.put(profile, old.Version+1, "updated")
	})
}

func (s *server) DeleteProfile(ctx context.Context, request *gatewayv1.DeleteProfileRequest) (*gatewayv1.ProfileChange, error) {
	return s.editProfiles(ctx, request.GetScope(), func(e profileEdit) error {
		old, err := findOwnProfile(e.tx, e.workspace, request.GetId())
		if err != nil {
			return err
		}
		users, err := e.users(old.ID)
		if err != nil {
			return err
		}
		for _, record := range users {
			if err := providers.CheckDetached(e.tx, record); err != nil {
				return fault.Within("profile "+old.ID+" is in use", err)
			}
		}
		e.record(old.ID, "deleted", nil)
		err = e.tx.DeleteProfile(*old)
		for _, record := range users {
			if _, gone := policies.Describe(e.tx, record); gone != nil {
				e.result.Warnings = append(e.result.Warnings, fmt.Sprintf("provider %s still holds keys for this profile; `openshell provider delete %[1]s` removes them", record.Name))
			}
		}
		return err
	})
}

// users returns the providers that this scope's profile of that id describes.
func (e profileEdit) users(id string) (users []*store.Provider, err error) {
	records, err := e.tx.ProvidersOfType(e.workspace, id)
	for _, record := range records {
		seen, err := e.tx.Profile(record.ProfileWorkspace(), id)
		if err != nil {
			return nil, err
		}
		if seen != nil && seen.Workspace == e.workspace {
			users = append(users, record)
		}
	}
	return users, err
}

// put serves an import too, since that may hide a global profile or stand in for a deleted one.
func (e profileEdit) put(profile *policy.Profile, version int64, verb string) error {
	profile.ResourceVersion, profile.Source, profile.Scope = int(version), "", ""
	stored := store.Profile{Workspace: e.workspace, ID: profile.ID, Version: version, Document: string(profile.YAML())}
	if len(stored.Document) > maxProfileBytes {
		return fault.InvalidRequest.New("profile %s takes %d bytes without its comments and the limit is %d; split it", profile.ID, len(stored.Document), maxProfileBytes)
	}
	if err := e.Policies.CheckProfile(e.tx, e.workspace, profile); err != nil {
		return err
	}
	if err := e.tx.PutProfile(stored); err != nil {
		return err
	}
	e.result.Profiles = append(e.result.Profiles, profileResource(stored))
	// Only its reach is recorded: a token_url or an annotation may hold a secret.
	e.record(profile.ID, verb, slices.DeleteFunc(journal.Changes(nil, profile.JSON()), func(section string) bool {
		return !strings.HasPrefix(section, "endpoints = ") && !strings.HasPrefix(section, "binaries = ")
	}))
	users, err := e.users(profile.ID)
	if err != nil {
		return err
	}
	for _, record := range users {
		if err := e.Providers.Readmit(e.tx, record, e.author, false); err != nil {
			return err
		}
		for _, key := range providerResource(e.tx, record).GetKeys() {
			command := fmt.Sprintf("provider update %s --credential %s", record.Name, key.GetVariable())
			if key.GetRefresh() != nil {
				command = fmt.Sprintf("provider refresh configure %s --credential-key %s ...", record.Name, key.GetVariable())
			}
			if r := record.Keys[key.GetVariable()].Refresh; r != nil && r.TokenURL != cmp.Or(providers.RefreshOf(profile, key.GetVariable()), &policy.Refresh{}).TokenURL {
				e.result.Warnings = append(e.result.Warnings, fmt.Sprintf("the token_url has changed, so %s is not refreshed until its material is entered again: openshell %s", key.GetVariable(), command))
			} else if key.GetNeedsReentry() {
				e.result.Warnings = append(e.result.Warnings, fmt.Sprintf(
					"the profile now lets %s go further, but provider %s's goes only where it could before until it is entered again: openshell %s",
					key.GetVariable(), record.Name, command))
			}
		}
	}
	return nil
}

func (e profileEdit) record(id, verb string, changes []string) {
	event := journal.Config("PROFILE_"+strings.ToUpper(verb), e.author, nil, "profile "+id+" "+verb+" by "+e.author)
	event.GetConfig().Changes = changes
	e.Journal.RecordInWorkspace(e.tx, e.workspace, event)
}
