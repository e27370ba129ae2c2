package providers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/openshell/openshell/internal/egress"
	"github.com/openshell/openshell/policy"
)

const issuerTimeout = 15 * time.Second

// The names of the material.
const (
	clientID     = "client_id"
	clientSecret = "client_secret"
	refreshToken = "refresh_token"
)

// materials lists what each strategy that we can mint needs.
var materials = map[string][]string{
	policy.RefreshOAuthToken:        {clientID, refreshToken},
	policy.RefreshClientCredentials: {clientID, clientSecret},
}

// What a person should do after a failure.
const (
	recoveryRetry       = "retry"
	recoveryInvestigate = "investigate"
	recoveryFix         = "fix_configuration"
	recoveryReauthorize = "reauthorize"
)

// retryDelays has no entry for a dead grant: that is tried again only on request.
var retryDelays = map[string]time.Duration{recoveryRetry: time.Minute, recoveryInvestigate: time.Minute, recoveryFix: time.Hour}

// failure is in our own words. An issuer's may repeat the material.
type failure struct{ recovery, code, cause string }

func (f *failure) Error() string { return f.cause }

type minted struct {
	value, refreshToken string
	// life is zero if the issuer gave none.
	life time.Duration
}

// Issuers reaches token URLs as a supervisor reaches an exact host: vetted, and dialled only as vetted.
type Issuers struct {
	Resolver egress.Resolver
	Dialer   *egress.Dialer
	// PublicCIDRs are internal ranges to treat as public.
	PublicCIDRs []netip.Prefix
	// Floor is nil unless the gateway is shared.
	Floor *policy.Floor
}

func (i *Issuers) mint(ctx context.Context, spec *policy.Refresh, material map[string]string) (minted, *failure) {
	ctx, cancel := context.WithTimeout(ctx, issuerTimeout)
	defer cancel()
	// A redirect would take the material to a place that nobody named.
	client := &http.Client{Transport: i, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	ctx = context.WithValue(ctx, oauth2.HTTPClient, client)
	defer i.Dialer.CloseIdle()

	var token *oauth2.Token
	var err error
	if material[clientSecret] != "" {
		token, err = tokenSource(ctx, spec, material, oauth2.AuthStyleInHeader).Token()
	}
	// Some issuers want the client's secret in the form. Nothing else earns a second try: it would present a refresh token twice.
	if material[clientSecret] == "" || clientRefused(err) {
		token, err = tokenSource(ctx, spec, material, oauth2.AuthStyleInParams).Token()
	}
	if err != nil {
		return minted{}, classify(err)
	}
	if !usable(token.AccessToken) {
		// The old refresh token is spent all the same.
		return minted{refreshToken: token.RefreshToken}, &failure{recoveryInvestigate, "invalid_token", "the issuer's token is too long, or not one line"}
	}
	result := minted{value: token.AccessToken, refreshToken: token.RefreshToken}
	if !token.Expiry.IsZero() {
		result.life = max(time.Until(token.Expiry), soonestRefresh)
	}
	return result, nil
}

func tokenSource(ctx context.Context, spec *policy.Refresh, material map[string]string, style oauth2.AuthStyle) oauth2.TokenSource {
	if spec.Strategy == policy.RefreshOAuthToken {
		config := oauth2.Config{ClientID: material[clientID], ClientSecret: material[clientSecret], Endpoint: oauth2.Endpoint{TokenURL: spec.TokenURL, AuthStyle: style}}
		return config.TokenSource(ctx, &oauth2.Token{RefreshToken: material[refreshToken]})
	}
	config := clientcredentials.Config{ClientID: material[clientID], ClientSecret: material[clientSecret], TokenURL: spec.TokenURL, Scopes: spec.Scopes, AuthStyle: style}
	return config.TokenSource(ctx)
}

func clientRefused(err error) bool {
	reply, answered := errors.AsType[*oauth2.RetrieveError](err)
	return answered && reply.ErrorCode != "invalid_grant" &&
		(reply.Response.StatusCode == http.StatusUnauthorized || reply.ErrorCode == "invalid_client" || reply.ErrorCode == "invalid_request")
}

func classify(err error) *failure {
	if own, ok := errors.AsType[*failure](err); ok {
		return own
	}
	reply, answered := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case !answered:
		return &failure{recoveryInvestigate, "invalid_reply", "the issuer's reply holds no token"}
	case reply.ErrorCode == "invalid_grant":
		return &failure{recoveryReauthorize, "oauth_invalid_grant", "the issuer no longer accepts the grant; log in again, and run `openshell provider refresh configure`"}
	case slices.Contains([]string{"invalid_client", "unauthorized_client", "invalid_scope", "unsupported_grant_type", "invalid_request"}, reply.ErrorCode):
		return &failure{recoveryFix, "oauth_" + reply.ErrorCode, "the issuer refused the client, its scopes or the grant type; check the material and the profile"}
	case reply.Response.StatusCode/100 == 3:
		return &failure{recoveryFix, "token_url_refused", "the token_url redirects, and the material does not follow; put the final URL in the profile"}
	case reply.Response.StatusCode == http.StatusTooManyRequests, reply.Response.StatusCode >= http.StatusInternalServerError:
		return &failure{recoveryRetry, "issuer_unavailable", fmt.Sprintf("the issuer answered %d", reply.Response.StatusCode)}
	}
	return &failure{recoveryInvestigate, "invalid_reply", fmt.Sprintf("the issuer answered %d", reply.Response.StatusCode)}
}

// RoundTrip fails only with a *failure.
func (i *Issuers) RoundTrip(request *http.Request) (*http.Response, error) {
	route, failed := i.route(request.Context(), request.URL)
	if failed != nil {
		return nil, failed
	}
	request = request.Clone(request.Context())
	request.Host = request.URL.Host
	response, err := i.Dialer.RoundTrip(route, request)
	if err != nil {
		return nil, &failure{recoveryRetry, "issuer_unreachable", "the issuer cannot be reached: " + egress.Unquoted(err)}
	}
	return response, nil
}

func (i *Issuers) route(ctx context.Context, target *url.URL) (*egress.Route, *failure) {
	refuse := func(why string) (*egress.Route, *failure) {
		return nil, &failure{recoveryFix, "token_url_refused", "the profile's token_url " + why}
	}
	host, err := policy.NormalizeHost(target.Hostname())
	port, portErr := net.LookupPort("tcp", cmp.Or(target.Port(), target.Scheme))
	switch {
	case err != nil, portErr != nil:
		return refuse("has no valid host and port")
	case policy.IsAlwaysBlockedHost(host), policy.IsControlPlanePort(uint16(port)):
		return refuse("names an always-blocked address or a control-plane port")
	case i.Floor != nil && policy.IsGatewayAlias(host):
		return refuse("names the gateway's own machine, which a shared gateway does not reach by that name; give the issuer's own")
	}
	route, _, err := i.Resolver.Resolve(ctx, host, uint16(port), egress.NamedHost{Floor: i.Floor})
	isPublic := func(addr netip.Addr) bool { return policy.IsPublic(addr, i.PublicCIDRs) }
	switch {
	case err != nil:
		return nil, &failure{recoveryRetry, "issuer_unreachable", err.Error()}
	case route == nil && i.Floor != nil:
		return refuse("resolves to an internal address; " + policy.FloorRemedy)
	case route == nil:
		return refuse("resolves to an always-blocked address")
	case target.Scheme != "https" && !route.StaysPrivate(isPublic):
		return refuse("is public, so it must be https://")
	}
	return route, nil
}
