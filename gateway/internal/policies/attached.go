package policies

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
)

// maxProviders is the format's limit for one sandbox.
const maxProviders = 32

// settingVariable is the name of a provider's setting that new processes get as a variable.
var settingVariable = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`)

// Attached is a provider with its profile, as one sandbox has it.
type Attached struct {
	policy.Provider
	Record *store.Provider
	seed   string
}

// Describe joins a provider's record with the profile that it has now.
func Describe(tx store.Tx, record *store.Provider) (policy.Provider, error) {
	stored, err := tx.Profile(record.ProfileWorkspace(), record.Type)
	if err != nil {
		return policy.Provider{}, err
	}
	if stored == nil {
		return policy.Provider{}, fault.NoProfile.New("profile %.80q not found; import it with `openshell profile import`", record.Type)
	}
	profile, _, err := policy.ParseProfile("profile "+stored.ID, []byte(stored.Document))
	if err != nil {
		return policy.Provider{}, fault.StoredPolicy.New("a stored profile is no longer valid; replace it with `openshell profile update`: %v", err)
	}
	return policy.Provider{Name: record.Name, Profile: profile, Config: record.Config}, nil
}

// FindProvider returns a provider that must exist.
func FindProvider(tx store.Tx, workspace, name string) (*store.Provider, error) {
	record, err := tx.Provider(workspace, name)
	if err == nil && record == nil {
		err = fault.NoProvider.New("provider %.80q not found; see `openshell provider list`", name)
	}
	return record, err
}

// AttachedTo returns a sandbox's providers by name, with any that are about to be attached.
func AttachedTo(tx store.Tx, sandbox *store.Sandbox, adding ...string) ([]Attached, error) {
	if sandbox == nil {
		return nil, nil
	}
	attachments, err := tx.AttachedTo(sandbox.Scope())
	if err != nil {
		return nil, err
	}
	seeds := map[string]string{}
	for _, name := range adding {
		seeds[name] = ""
	}
	for _, a := range attachments {
		seeds[a.Provider] = a.Seed
	}
	if len(seeds) > maxProviders {
		return nil, fault.InvalidRequest.New("a sandbox can have %d providers; detach some", maxProviders)
	}
	var all []Attached
	for _, name := range slices.Sorted(maps.Keys(seeds)) {
		a := Attached{seed: seeds[name]}
		if a.Record, err = FindProvider(tx, sandbox.Workspace, name); err != nil {
			return nil, err
		}
		if a.Provider, err = Describe(tx, a.Record); err != nil {
			return nil, err
		}
		for _, program := range sandbox.Resource.GetSpec().GetProviderPrograms()[name].GetPaths() {
			if binary := proposal.LiteralBinary(program); !slices.Contains(a.Profile.Binaries, binary) {
				a.Profile.Binaries = append(a.Profile.Binaries, binary)
			}
		}
		all = append(all, a)
	}
	return all, nil
}

// AttachedUnder returns a sandbox's providers and the base policy that applies, which is empty if it no longer parses.
func AttachedUnder(tx store.Tx, sandbox *store.Sandbox) ([]Attached, *policy.Policy, error) {
	attached, err := AttachedTo(tx, sandbox)
	if err != nil || len(attached) == 0 {
		return nil, nil, err
	}
	revision, _, err := Applicable(tx, sandbox)
	if err != nil {
		return nil, nil, err
	}
	base, _ := parseStored(revision)
	return attached, cmp.Or(base, &policy.Policy{}), nil
}

func withProviders(base *policy.Policy, attached []Attached) (*policy.Policy, error) {
	providers, owners := make([]policy.Provider, len(attached)), map[string]string{}
	for i, a := range attached {
		providers[i] = a.Provider
		if slices.ContainsFunc(a.Profile.Credentials, func(c policy.Credential) bool { return c.TokenGrant != nil }) {
			return nil, fmt.Errorf("profile %s has a token_grant, and SPIFFE token grants are not supported yet", a.Profile.ID)
		}
		for _, variable := range slices.Concat(slices.Collect(maps.Keys(a.Record.Keys)), slices.Collect(maps.Keys(a.variables()))) {
			if other, taken := owners[variable]; taken {
				return nil, fmt.Errorf("providers %s and %s both set %s; a sandbox can have only one of them", other, a.Name, variable)
			}
			owners[variable] = a.Name
		}
	}
	composed, err := base.WithProviders(providers)
	if err == nil {
		err = composed.Unenforceable()
	}
	return composed, err
}

func (a Attached) variables() map[string]string {
	env := maps.Clone(a.Config)
	maps.DeleteFunc(env, func(name, _ string) bool { return !settingVariable.MatchString(name) })
	return env
}

// Placeholder is random, since the seed is, and says nothing of the key.
func (a Attached) Placeholder(variable string) string {
	return fmt.Sprintf("openshell:resolve:env:s%x_%s", sha256.Sum256([]byte(a.seed+" "+variable)), variable)
}

// Credentials returns the provider's keys that have somewhere to go under a base policy.
func (a Attached) Credentials(base *policy.Policy) (credentials []*sessionv1.Credential) {
	for _, variable := range slices.Sorted(maps.Keys(a.Record.Keys)) {
		now, entered := a.Reach(variable), a.Record.Keys[variable].Entered
		credential := &sessionv1.Credential{
			Provider: a.Name, Variable: variable, Placeholder: a.Placeholder(variable), Entry: entryOf(entered),
		}
		// A key entered for policies to bind does not follow a profile to hosts of its own choosing.
		if now.Bindings = a.Bindings(base); len(now.Bindings) == 0 || a.Profile.CredentialFor(variable) == nil || entered.ByPolicy && !now.ByPolicy {
			continue
		}
		now.ByPolicy = false
		credential.Reaches = []*sessionv1.Reach{reachOf(now), reachOf(entered)}
		credentials = append(credentials, credential)
	}
	return credentials
}

func entryOf(entered policy.Reach) string {
	encoded, _ := json.Marshal(entered)
	return fmt.Sprintf("%x", sha256.Sum256(encoded))
}

// Gap says why the provider will not give the sandbox all its keys, if it will not, and whether the cause is that they are withheld.
func (a Attached) Gap(base *policy.Policy) (why string, withheld bool) {
	if len(a.Credentials(base)) < len(a.Record.Keys) {
		return "a key has nowhere to go. If the profile has no endpoints, or a *_BASE_URL setting points elsewhere, give an endpoint of the policy " +
			"credential_binding: {provider: " + a.Name + "}; if the profile has changed, enter the key again", true
	}
	if len(a.Record.Keys) == 0 && len(a.Profile.Credentials) > 0 {
		return "it has no key; add one with `openshell provider update` or `provider refresh configure`", false
	}
	for _, variable := range slices.Sorted(maps.Keys(a.Record.Keys)) {
		// One that is merely due is about to be minted.
		switch key := a.Record.Keys[variable]; {
		case key.SecretID != "" && (key.Expires.IsZero() || time.Now().Before(key.Expires)):
		case key.Refresh == nil:
			return variable + " has expired; renew it with `openshell provider update`", false
		case key.Refresh.LastError != "":
			return variable + " could not be refreshed: " + key.Refresh.LastError, false
		}
	}
	return "", false
}

// gitLogins has git offer a source host's placeholder as its password. A placeholder
// written into a remote's URL instead would be useless in the next sandbox.
func (a Attached) gitLogins() (settings []string) {
	if a.Profile.Category != "source_control" || len(a.Record.Keys) == 0 {
		return nil
	}
	variable := slices.Min(slices.Collect(maps.Keys(a.Record.Keys)))
	for _, b := range a.Reach(variable).Bindings {
		for _, port := range b.Ports {
			if b.Host != "" && !strings.Contains(b.Host, "*") {
				settings = append(settings, fmt.Sprintf(`'credential.https://%s.helper=!f() { echo username=x-access-token; echo "password=$%s"; }; f'`,
					net.JoinHostPort(b.Host, strconv.Itoa(int(port))), variable))
			}
		}
	}
	return slices.Compact(settings)
}

// environment returns what the providers add to each new process, besides placeholders.
func environment(attached []Attached) map[string]string {
	env := map[string]string{}
	var logins []string
	for _, a := range attached {
		maps.Copy(env, a.variables())
		logins = append(logins, a.gitLogins()...)
	}
	if len(logins) > 0 {
		env["GIT_CONFIG_PARAMETERS"] = strings.Join(logins, " ")
	}
	return env
}

func reachOf(reach policy.Reach) *sessionv1.Reach {
	converted := &sessionv1.Reach{
		AnyDestination: reach.ByPolicy, Anywhere: reach.Places.Anywhere,
		Header: reach.Places.Header, QueryParam: reach.Places.QueryParam, PathTemplate: reach.Places.PathTemplate,
	}
	for _, b := range reach.Bindings {
		binding := &sessionv1.Binding{Host: b.Host, Path: b.Path, AllowedIps: b.AllowedIPs, InBodies: b.InBodies, InMessages: b.InMessages}
		for _, port := range b.Ports {
			binding.Ports = append(binding.Ports, uint32(port))
		}
		converted.Bindings = append(converted.Bindings, binding)
	}
	return converted
}
