package vaulttest

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"strings"

	"golang.org/x/oauth2"
)

// A token has a user's groups in the claim RolesClaim if the scope RolesScope was asked for.
const RolesClaim, RolesScope = "roles", "roles"

const (
	callback = "http://127.0.0.1/callback" // Vault ignores the port of a loopback address
	password = "test-password"
)

var browser = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// Provider is Vault as an OIDC provider, with one public client. It offers only the
// authorization-code grant, and its ID tokens have ClientID as their audience.
type Provider struct {
	Issuer, ClientID string

	server   *Server
	accessor string
	groups   map[string][]string
}

// User can sign in to a [Provider].
type User struct {
	// Subject is the sub of their tokens.
	Subject string

	provider *Provider
	session  string
}

// OIDC sets up the provider. Call it once.
func (s *Server) OIDC() *Provider {
	s.t.Helper()
	s.Write("sys/auth/userpass", "type", "userpass")
	s.Write("identity/oidc/key/openshell", "allowed_client_ids", "*")
	s.Write("identity/oidc/scope/"+RolesScope, "template", `{"`+RolesClaim+`": {{identity.entity.groups.names}}, "name": {{identity.entity.name}}}`)
	s.Write("identity/oidc/client/openshell", "key", "openshell", "client_type", "public", "redirect_uris", callback, "assignments", "allow_all", "id_token_ttl", "1h")
	s.Write("identity/oidc/provider/openshell", "allowed_client_ids", "*", "scopes_supported", RolesScope, "issuer", s.Address())
	return &Provider{
		Issuer: s.Address() + "/v1/identity/oidc/provider/openshell", ClientID: s.read("identity/oidc/client/openshell", "client_id"),
		server: s, accessor: s.read("sys/auth/userpass", "accessor"), groups: map[string][]string{},
	}
}

func (s *Server) read(path, key string) string {
	s.t.Helper()
	reply, err := s.Logical().Read(path)
	s.check(err)
	return reply.Data[key].(string)
}

// AddFlags are what `openshell gateway add` needs for this provider.
func (p *Provider) AddFlags() []string {
	return []string{"--oidc-issuer", p.Issuer, "--oidc-client-id", p.ClientID, "--oidc-scopes", RolesScope}
}

// RotateKey has a new key sign from now on. The old one stays published.
func (p *Provider) RotateKey() { p.server.Write("identity/oidc/key/openshell/rotate") }

// AddUser makes a user with these roles, who is signed in to Vault.
func (p *Provider) AddUser(name string, roles ...string) *User {
	s := p.server
	s.t.Helper()
	id := s.Write("identity/entity", "name", name).Data["id"].(string)
	s.Write("identity/entity-alias", "name", name, "canonical_id", id, "mount_accessor", p.accessor)
	for _, role := range roles {
		p.groups[role] = append(p.groups[role], id)
		s.Write("identity/group/name/"+role, "member_entity_ids", strings.Join(p.groups[role], ","))
	}
	s.Write("auth/userpass/users/"+name, "password", password)
	return &User{Subject: id, provider: p, session: s.Write("auth/userpass/login/"+name, "password", password).Auth.ClientToken}
}

// authorize does what Vault's page does, and returns where that would send the browser.
func (u *User) authorize(address string) (*url.URL, error) {
	page, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequest(http.MethodGet, u.provider.Issuer+"/authorize?"+page.RawQuery, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("X-Vault-Token", u.session)
	reply, err := browser.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	var answer map[string]string
	if err := json.NewDecoder(reply.Body).Decode(&answer); err != nil {
		return nil, fmt.Errorf("vault answers with status %d: %w", reply.StatusCode, err)
	}
	query := url.Values{}
	for name, value := range answer {
		query.Set(name, value)
	}
	return url.Parse(page.Query().Get("redirect_uri") + "?" + query.Encode())
}

// Visit plays the user's browser at the URL that a login has printed.
func (u *User) Visit(address string) error {
	back, err := u.authorize(address)
	if err != nil {
		return err
	}
	reply, err := browser.Get(back.String())
	if err != nil {
		return err
	}
	return reply.Body.Close()
}

// Login runs cmd, an `openshell gateway login` that has not started, as this user. It returns the standard error.
func (u *User) Login(cmd *exec.Cmd) (string, error) {
	cmd.Env, cmd.Stderr = append(cmd.Environ(), "OPENSHELL_NO_BROWSER=1"), nil
	output, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return "", err
	}
	var said strings.Builder
	for lines := bufio.NewScanner(io.TeeReader(output, &said)); lines.Scan(); {
		if line := strings.TrimSpace(lines.Text()); strings.HasPrefix(line, u.provider.server.Address()+"/") {
			if err := u.Visit(line); err != nil {
				fmt.Fprintln(&said, "the browser failed:", err)
				_ = cmd.Process.Kill()
			}
		}
	}
	return said.String(), cmd.Wait()
}

// Token returns a new ID token with the user's roles.
func (u *User) Token() string {
	p, verifier := u.provider, oauth2.GenerateVerifier()
	p.server.t.Helper()
	client := oauth2.Config{
		ClientID: p.ClientID, RedirectURL: callback, Scopes: []string{"openid", RolesScope},
		Endpoint: oauth2.Endpoint{AuthURL: p.Issuer, TokenURL: p.Issuer + "/token", AuthStyle: oauth2.AuthStyleInParams},
	}
	back, err := u.authorize(client.AuthCodeURL("state", oauth2.S256ChallengeOption(verifier)))
	p.server.check(err)
	tokens, err := client.Exchange(context.WithValue(p.server.t.Context(), oauth2.HTTPClient, browser), back.Query().Get("code"), oauth2.VerifierOption(verifier))
	p.server.check(err)
	return tokens.Extra("id_token").(string)
}
