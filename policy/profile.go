package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/openshell/openshell/policy/internal/document"
)

// MaxProfileBytes is the size of the largest document that [ParseProfile] reads.
const MaxProfileBytes = 1 << 20

// A Profile describes a kind of service: its credentials, and the rule that comes with them.
type Profile struct {
	ID               string            `doc:"id,always"`
	DisplayName      string            `doc:"display_name"`
	Description      string            `doc:"description"`
	Category         string            `doc:"category,fold"`
	InferenceCapable bool              `doc:"inference_capable"`
	ResourceVersion  int               `doc:"resource_version"`
	Source           string            `doc:"source"`
	Scope            string            `doc:"scope"`
	Annotations      map[string]string `doc:"annotations"`
	Credentials      []Credential      `doc:"credentials"`
	Discovery        *Discovery        `doc:"discovery"`
	Endpoints        []Endpoint        `doc:"endpoints"`
	Binaries         []Binary          `doc:"binaries"`
	// Commands are names that `openshell run` looks up on its caller's PATH. What it finds joins Binaries.
	Commands []string `doc:"commands"`
}

// Discovery names the credentials that `--from-existing` looks for.
type Discovery struct {
	Credentials []string `doc:"credentials"`
}

// A Credential describes one secret of a service. It never holds a value.
type Credential struct {
	Name         string      `doc:"name"`
	Description  string      `doc:"description"`
	EnvVars      []string    `doc:"env_vars"`
	Required     bool        `doc:"required"`
	AuthStyle    string      `doc:"auth_style,fold"`
	HeaderName   string      `doc:"header_name"`
	QueryParam   string      `doc:"query_param"`
	PathTemplate string      `doc:"path_template"`
	Refresh      *Refresh    `doc:"refresh"`
	TokenGrant   *TokenGrant `doc:"token_grant"`
}

// The values of [Refresh.Strategy].
const (
	RefreshStatic            = "static"
	RefreshExternal          = "external"
	RefreshOAuthToken        = "oauth2_refresh_token"
	RefreshClientCredentials = "oauth2_client_credentials"
	RefreshGoogle            = "google_service_account_jwt"
	RefreshAWS               = "aws_sts_assume_role"
)

// Refresh says how a short-lived credential is renewed.
type Refresh struct {
	Strategy             string          `doc:"strategy,fold"`
	TokenURL             string          `doc:"token_url"`
	Scopes               []string        `doc:"scopes"`
	RefreshBefore        string          `doc:"refresh_before"`
	RefreshBeforeSeconds *int            `doc:"refresh_before_seconds"`
	MaxLifetime          string          `doc:"max_lifetime"`
	MaxLifetimeSeconds   *int            `doc:"max_lifetime_seconds"`
	Material             []Material      `doc:"material"`
	AdditionalOutputs    []RefreshOutput `doc:"additional_outputs"`
}

// Material is one input of a refresh.
type Material struct {
	Name        string `doc:"name"`
	Description string `doc:"description"`
	Required    bool   `doc:"required"`
	Secret      bool   `doc:"secret"`
}

// A RefreshOutput sends a further result of a refresh to a sibling credential.
type RefreshOutput struct {
	Output     string `doc:"output"`
	Credential string `doc:"credential"`
}

// A TokenGrant trades a workload's SPIFFE identity for a token.
type TokenGrant struct {
	GrantType           string             `doc:"grant_type,fold"`
	TokenEndpoint       string             `doc:"token_endpoint"`
	Audience            string             `doc:"audience"`
	Scopes              []string           `doc:"scopes"`
	JWTSVIDAudience     string             `doc:"jwt_svid_audience"`
	AudienceOverrides   []AudienceOverride `doc:"audience_overrides"`
	ClientAssertionType string             `doc:"client_assertion_type"`
	CacheTTL            string             `doc:"cache_ttl"`
	CacheTTLSeconds     int                `doc:"cache_ttl_seconds"`
	SubjectToken        *SubjectToken      `doc:"subject_token"`
	RequestedTokenType  string             `doc:"requested_token_type"`
}

// An AudienceOverride gives one destination its own audience.
type AudienceOverride struct {
	Host     string   `doc:"host"`
	Port     uint16   `doc:"port"`
	Path     string   `doc:"path"`
	Audience string   `doc:"audience"`
	Scopes   []string `doc:"scopes"`
}

// A SubjectToken names the stored token that an exchange starts from.
type SubjectToken struct {
	Source           string `doc:"source"`
	Credential       string `doc:"credential"`
	SubjectTokenType string `doc:"subject_token_type"`
}

// ParseProfile reads and validates a provider profile, as [Parse] does a policy.
func ParseProfile(name string, data []byte) (*Profile, []Diagnostic, error) {
	r, p := &report{file: name}, &Profile{}
	if len(data) > MaxProfileBytes {
		r.fail(root, "the profile is larger than 1 MiB; make it smaller")
	} else if r.decode(data, p) {
		for i := range p.Credentials {
			if refresh := p.Credentials[i].Refresh; refresh != nil {
				refresh.Strategy = strings.ReplaceAll(refresh.Strategy, "-", "_")
			}
		}
		for i := range p.Endpoints {
			r.dropTerminate(root.Key("endpoints").Index(i), &p.Endpoints[i])
		}
		r.checkProfile(p)
	}
	if err := r.err(); err != nil {
		return nil, nil, err
	}
	(&Policy{Rules: map[string]Rule{"": {Endpoints: p.Endpoints}}}).normalize()
	return p, inFileOrder(r.warnings, maxWarnings), nil
}

// YAML returns a form that [ParseProfile] reads back as an equal profile.
func (p *Profile) YAML() []byte { return p.encode().YAML() }

// JSON returns that form as indented JSON.
func (p *Profile) JSON() []byte { return p.encode().JSON() }

// encode writes binaries as bare paths, as profiles have them.
func (p *Profile) encode() *document.Node {
	tree := document.Encode(p)
	for _, member := range tree.Items {
		if member.Key == "binaries" {
			for i, binary := range p.Binaries {
				member.Items[i] = &document.Node{Kind: document.String, Text: binary.Path}
			}
		}
	}
	return tree
}

// CredentialFor returns the credential that may be stored under a variable's name, or nil.
func (p *Profile) CredentialFor(variable string) *Credential {
	for i := range p.Credentials {
		if slices.Contains(p.Credentials[i].Variables(), variable) {
			return &p.Credentials[i]
		}
	}
	return nil
}

// Variables returns the names that the credential may be stored under, best first.
func (c *Credential) Variables() []string {
	if len(c.EnvVars) == 0 && IsProviderVariable(c.Name) {
		return []string{c.Name}
	}
	return c.EnvVars
}

// Before returns how long before its expiry a token is renewed.
func (r *Refresh) Before() time.Duration {
	return durationOr(r.RefreshBefore, r.RefreshBeforeSeconds, 5*time.Minute)
}

// Lifetime returns the longest time for which a token is used.
func (r *Refresh) Lifetime() time.Duration {
	return cmp.Or(durationOr(r.MaxLifetime, r.MaxLifetimeSeconds, 0), time.Hour)
}

func durationOr(text string, seconds *int, fallback time.Duration) time.Duration {
	if d, err := time.ParseDuration(text); err == nil {
		return d
	}
	if seconds != nil {
		return time.Duration(*seconds) * time.Second
	}
	return fallback
}
