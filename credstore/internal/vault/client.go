// Package vault uses HashiCorp Vault, as a store of secrets or as the keeper of the key that wraps them.
package vault

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/vault/api"

	"github.com/openshell/openshell/credstore/internal/secret"
)

const (
	callTimeout = 10 * time.Second
	// retryDelay paces the upkeep of a login while Vault is away.
	retryDelay = 5 * time.Second
)

// The ways to log in.
const (
	AuthToken      = "token"
	AuthAppRole    = "approle"
	AuthKubernetes = "kubernetes"
)

// Config says where Vault is and how to log in.
type Config struct {
	Address, Namespace, CACert string
	Auth, AuthMount            string
	// Role is AppRole's role id, or the Kubernetes role.
	Role string
	// SecretFile holds the token, the secret id or the service account's token. It is read at each login.
	SecretFile string
}

// Client stays logged in until it is closed.
type Client struct {
	config Config
	api    *api.Client
	stop   context.CancelFunc
	upkeep sync.WaitGroup

	mu    sync.Mutex
	token string
	// ttl is the token's life when it was got, or zero if it needs no renewal.
	ttl      time.Duration
	loggedIn chan struct{}
}

// Connect does not wait for Vault, so that one which is sealed or away stops nothing else.
func Connect(config Config) (*Client, error) {
	// Not DefaultConfig: VAULT_SKIP_VERIFY and its kin were meant for some other program.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12}, IdleConnTimeout: time.Minute}
	settings := &api.Config{Address: config.Address, Timeout: callTimeout, HttpClient: &http.Client{
		Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if err := settings.ConfigureTLS(&api.TLSConfig{CACert: config.CACert}); err != nil {
		return nil, fmt.Errorf("OPENSHELL_VAULT_CACERT: %w", err)
	}
	inner, err := api.NewClient(settings)
	if err != nil {
		return nil, err
	}
	inner.ClearToken()
	ctx, stop := context.WithCancel(context.Background())
	c := &Client{config: config, api: inner.WithNamespace(config.Namespace), stop: stop, loggedIn: make(chan struct{}, 1)}
	c.upkeep.Go(func() {
		defer transport.CloseIdleConnections()
		c.keepLoggedIn(ctx)
	})
	return c, nil
}

// Close ends the upkeep of the login.
func (c *Client) Close() error {
	c.stop()
	c.upkeep.Wait()
	return nil
}

// do makes a call, and once more under a new login if Vault no longer takes the old.
func (c *Client) do(ctx context.Context, call func(*api.Client) error) error {
	var rejected string
	for {
		token, err := c.login(ctx, rejected)
		if err != nil {
			return err
		}
		if err = call(c.as(token)); statusOf(err) != http.StatusForbidden || rejected != "" {
			return explain(err)
		}
		rejected = token
	}
}

func (c *Client) as(token string) *api.Client {
	client := c.api.WithNamespace(c.config.Namespace)
	client.SetToken(token)
	return client
}

// login returns the current token, or a new one if that is the rejected one.
func (c *Client) login(ctx context.Context, rejected string) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.token != "" && c.token != rejected {
		return c.token, nil
	}
	c.token = ""
	raw, err := os.ReadFile(c.config.SecretFile)
	if err != nil {
		// Not the path, in case the token itself was put in the variable.
		return "", fmt.Errorf("%w: OPENSHELL_VAULT_SECRET_FILE must name a file that holds the secret: %w", secret.ErrLocked, errors.Unwrap(err))
	}
	proof, loginPath := strings.TrimSpace(string(raw)), "auth/"+c.config.AuthMount+"/login"
	var reply *api.Secret
	switch c.config.Auth {
	case AuthAppRole:
		reply, err = c.as("").Logical().WriteWithContext(ctx, loginPath, map[string]any{"role_id": c.config.Role, "secret_id": proof})
	case AuthKubernetes:
		reply, err = c.as("").Logical().WriteWithContext(ctx, loginPath, map[string]any{"role": c.config.Role, "jwt": proof})
	default:
		reply, err = c.as(proof).Auth().Token().LookupSelfWithContext(ctx)
	}
	if status := statusOf(err); status == http.StatusBadRequest || status == http.StatusForbidden {
		return "", fmt.Errorf("%w: Vault refused the %s login; check OPENSHELL_VAULT_ROLE and OPENSHELL_VAULT_SECRET_FILE", secret.ErrLocked, c.config.Auth)
	}
	if err != nil {
		return "", explain(err)
	}
	if c.token, c.ttl = proof, 0; c.config.Auth != AuthToken {
		c.token, _ = reply.TokenID()
	}
	if renewable, _ := reply.TokenIsRenewable(); renewable {
		c.ttl, _ = reply.TokenTTL()
	}
	select {
	case c.loggedIn <- struct{}{}:
	default:
	}
	return c.token, nil
}

// keepLoggedIn renews the token at half its life. One that reaches its longest life is replaced at the next call.
func (c *Client) keepLoggedIn(ctx context.Context) {
	for due := time.After(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-c.loggedIn:
		case <-due:
			if c.renew(ctx) != nil {
				due = time.After(retryDelay)
				continue
			}
		}
		c.mu.Lock()
		if due = nil; c.ttl > 0 {
			due = time.After(c.ttl / 2)
		}
		c.mu.Unlock()
	}
}

func (c *Client) renew(ctx context.Context) error {
	return c.do(ctx, func(client *api.Client) error {
		c.mu.Lock()
		needed := c.ttl > 0
		c.mu.Unlock()
		if !needed {
			return nil
		}
		reply, err := client.Auth().Token().RenewSelfWithContext(ctx, 0)
		if err == nil {
			c.mu.Lock()
			c.ttl, _ = reply.TokenTTL()
			c.mu.Unlock()
		}
		return err
	})
}

func statusOf(err error) int {
	if response, ok := errors.AsType[*api.ResponseError](err); ok {
		return response.StatusCode
	}
	return 0
}

func explain(err error) error {
	response, answered := errors.AsType[*api.ResponseError](err)
	switch {
	case err == nil, errors.Is(err, secret.ErrNotFound), errors.Is(err, secret.ErrExists), errors.Is(err, secret.ErrLocked):
		return err
	case !answered:
		return fmt.Errorf("%w: Vault cannot be reached (%w); check OPENSHELL_VAULT_ADDR", secret.ErrUnavailable, err)
	case response.StatusCode == http.StatusServiceUnavailable:
		return fmt.Errorf("%w: Vault is sealed or not ready; unseal it and try again. Nothing was overwritten", secret.ErrUnavailable)
	case response.StatusCode == http.StatusForbidden:
		return fmt.Errorf("%w: Vault denies %s %s; grant it in the login's policy", secret.ErrLocked, response.HTTPMethod, response.URL)
	}
	kind, advice := secret.ErrLocked, "check OPENSHELL_VAULT_MOUNT and OPENSHELL_VAULT_PATH"
	switch response.StatusCode {
	// A replica that lags, a rate limit, or a fault in Vault's storage or in a proxy before it.
	case http.StatusPreconditionFailed, http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusBadGateway, http.StatusGatewayTimeout:
		kind, advice = secret.ErrUnavailable, "try again, and if it lasts see Vault's log"
	}
	return fmt.Errorf("%w: Vault answered %d to %s %s (%.200s); %s",
		kind, response.StatusCode, response.HTTPMethod, response.URL, strings.Join(strings.Fields(strings.Join(response.Errors, "; ")), " "), advice)
}
