package policy

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/openshell/openshell/internal/lazyregexp"
	"github.com/openshell/openshell/policy/internal/document"
	"github.com/openshell/openshell/policy/pattern"
)

// The format's limits on a profile, and ours on its endpoints, which every provider copies.
const (
	maxProfileIDBytes     = 64
	maxProfileCredentials = 32
	maxProfileEndpoints   = 256
	maxVariableBytes      = 256
)

var (
	profileID    = lazyregexp.New(`^[a-z0-9]+(-[a-z0-9]+)*$`)
	variableName = lazyregexp.New(`^[A-Za-z_][A-Za-z0-9_]*$`)
	// reservedVariable matches those that a sandbox depends on, and names that read as part of a placeholder.
	reservedVariable = lazyregexp.New(`^(OPENSHELL_|v[0-9]+_|s[0-9a-f]{64}_|LD_|(PATH|HOME|SHELL|SSL_CERT_FILE|GIT_CONFIG_PARAMETERS|(?i:(https?|all|no)_proxy))$)`)
	headerName       = lazyregexp.New("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")
)

// IsProviderVariable reports whether a provider may set the variable of that name in a sandbox.
func IsProviderVariable(name string) bool {
	return len(name) <= maxVariableBytes && variableName.MatchString(name) && !reservedVariable.MatchString(name)
}

const maxProfileCommands = 16

var commandName = lazyregexp.New(`^\w[\w.+-]{0,63}$`)

func (r *report) checkProfile(p *Profile) {
	if len(p.ID) > maxProfileIDBytes || !profileID.MatchString(p.ID) {
		r.fail(root.Key("id"), "%s is not a profile id; use up to %d lower-case letters, digits and inner hyphens, as in acme-tracker", quote(p.ID), maxProfileIDBytes)
	}
	if strings.TrimSpace(p.DisplayName) == "" {
		r.fail(root.Key("display_name"), "is required; give the service's name")
	}
	checkChoice(r, root.Key("category"), p.Category, "other", "inference", "agent", "source_control", "messaging", "data", "knowledge")
	if len(p.Credentials) > maxProfileCredentials || len(p.Endpoints) > maxProfileEndpoints {
		r.fail(root, "a profile has at most %d credentials and %d endpoints; split it", maxProfileCredentials, maxProfileEndpoints)
		return
	}
	names := r.checkCredentials(p)
	if p.Discovery != nil {
		for i, name := range p.Discovery.Credentials {
			if !names[name] || slices.Index(p.Discovery.Credentials, name) != i {
				r.fail(root.Key("discovery").Key("credentials").Index(i), "%s must be the name of one of credentials, listed once", quote(name))
			}
		}
	}
	if len(p.Endpoints) > 0 && len(p.Binaries)+len(p.Commands) == 0 {
		r.warn(root.Key("endpoints"), "no program may reach these until binaries, or a sandbox's own rule, lists one")
	}
	for i, command := range p.Commands {
		if !commandName.MatchString(command) || i >= maxProfileCommands {
			r.fail(root.Key("commands").Index(i), "%s must be one of at most %d names of commands, such as gh; a path belongs in binaries", quote(command), maxProfileCommands)
		}
	}
	for i, binary := range p.Binaries {
		if binary.Path != "" && binary.Path[0] != '/' && binary.Path[0] != '*' {
			r.warn(root.Key("binaries").Index(i), "%s matches nothing; give the program's real, absolute path", quote(binary.Path))
		}
		if binary.Path == "" {
			r.fail(root.Key("binaries").Index(i), "needs a path, such as /usr/bin/curl")
		}
		r.checkGlobs(root.Key("binaries").Index(i), pattern.Binary, binary.Path)
	}
	for i := range p.Endpoints {
		at, e := root.Key("endpoints").Index(i), &p.Endpoints[i]
		r.checkEndpoint(at, e)
		if e.CredentialBinding != nil {
			r.fail(at.Key("credential_binding"), "belongs in a sandbox's policy; a profile's endpoints are bound to its own credentials")
		}
		if len(p.Credentials) > 0 && !e.MayCarryCredentials() {
			r.fail(at, "gets this profile's credentials, so it must be inspected; add protocol: rest with access or rules, or set allow_uninspected_credentials: true")
		}
	}
	if len(r.errors) == 0 && r.checkSize(&Policy{Rules: map[string]Rule{p.ID: p.rule(p.ID)}}) {
		r.checkOverlapsAmong(func(yield func(*document.Path, *Endpoint) bool) {
			for i := range p.Endpoints {
				if !yield(root.Key("endpoints").Index(i), &p.Endpoints[i]) {
					return
				}
			}
		})
	}
}

func (r *report) checkCredentials(p *Profile) (names map[string]bool) {
	names, variables := map[string]bool{}, map[string]bool{}
	for i := range p.Credentials {
		at, c := root.Key("credentials").Index(i), &p.Credentials[i]
		if strings.TrimSpace(c.Name) == "" || names[c.Name] {
			r.fail(at.Key("name"), "each credential needs a name of its own")
		}
		names[c.Name] = true
		for j, variable := range c.Variables() {
			if !IsProviderVariable(variable) || variables[variable] {
				r.fail(at.Key("env_vars").Index(j), "%s must be a variable's name that is used once, is not one such as PATH that the sandbox needs, and does not start with OPENSHELL_, v<digits>_ or s<hex>_", quote(variable))
			}
			variables[variable] = true
		}
		r.checkPlaces(at, c)
		if c.Refresh != nil {
			r.checkRefresh(at.Key("refresh"), c.Refresh, p)
		}
		if c.TokenGrant != nil {
			checkChoice(r, at.Key("token_grant").Key("grant_type"), c.TokenGrant.GrantType, "client_credentials", "token_exchange")
			r.checkURL(at.Key("token_grant").Key("token_endpoint"), c.TokenGrant.TokenEndpoint)
		}
	}
	return names
}

func (r *report) checkPlaces(at *document.Path, c *Credential) {
	checkChoice(r, at.Key("auth_style"), c.AuthStyle, "basic", "bearer", "header", "query", "path")
	switch {
	case c.AuthStyle == "header" && c.HeaderName == "":
		r.fail(at, "auth_style: header needs header_name")
	case c.AuthStyle == "query" && c.QueryParam == "":
		r.fail(at, "auth_style: query needs query_param")
	case c.HeaderName != "" && !headerName.MatchString(c.HeaderName):
		r.fail(at.Key("header_name"), "%s is not the name of an HTTP header", quote(c.HeaderName))
	case (c.AuthStyle == "path" || c.PathTemplate != "") && strings.Count(c.PathTemplate, CredentialSlot) != 1:
		r.fail(at, "needs a path_template that holds %s exactly once", CredentialSlot)
	}
}

func (r *report) checkRefresh(at *document.Path, refresh *Refresh, p *Profile) {
	if refresh.Strategy == "" {
		r.fail(at, "needs a strategy, such as %s", RefreshOAuthToken)
	}
	checkChoice(r, at.Key("strategy"), refresh.Strategy,
		RefreshStatic, RefreshExternal, RefreshOAuthToken, RefreshClientCredentials, RefreshGoogle, RefreshAWS)
	if refresh.TokenURL != "" {
		r.checkURL(at.Key("token_url"), refresh.TokenURL)
	}
	for key, text := range map[string]string{"refresh_before": refresh.RefreshBefore, "max_lifetime": refresh.MaxLifetime} {
		if _, err := time.ParseDuration(text); err != nil && text != "" {
			r.fail(at.Key(key), `%s is not a duration; write it with a unit, as in "120s"`, quote(text))
		}
	}
	if refresh.Before() < 0 || durationOr(refresh.MaxLifetime, refresh.MaxLifetimeSeconds, 1) <= 0 {
		r.fail(at, "refresh_before cannot be negative, and max_lifetime must be above zero")
	}
	for i, material := range refresh.Material {
		if material.Name == "" || slices.IndexFunc(refresh.Material, func(m Material) bool { return m.Name == material.Name }) != i {
			r.fail(at.Key("material").Index(i), "needs a name of its own")
		}
	}
	for i, output := range refresh.AdditionalOutputs {
		if !slices.ContainsFunc(p.Credentials, func(c Credential) bool {
			return c.Name == output.Credential && len(c.EnvVars) == 1 && c.Refresh == nil
		}) {
			r.fail(at.Key("additional_outputs").Index(i), "must name another credential that has one variable and no refresh")
		}
	}
}

func (r *report) checkURL(at *document.Path, text string) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.User != nil || (u.Scheme != "https" && u.Scheme != "http") {
		r.fail(at, "must be an https:// URL with no login in it")
	}
}
