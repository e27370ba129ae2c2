// Package credstore is the service that keeps providers' secrets: encrypted in a
// database of its own, or in Vault. It knows nothing of what they are for.
package credstore

import (
	"context"
	"errors"
	"path"
	"regexp"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/credstore/internal/envelope"
	"github.com/openshell/openshell/credstore/internal/secret"
	"github.com/openshell/openshell/credstore/internal/vault"
	credstorev1 "github.com/openshell/openshell/proto/openshell/credstore/v1"
)

const maxValueBytes = 64 << 10

// namePart cannot lead out of a path in Vault.
var namePart = regexp.MustCompile(`^[a-z0-9-]{1,64}$`)

// Service implements the credential store's contract.
type Service struct {
	credstorev1.UnimplementedCredentialStoreServiceServer
	dir     string
	options options
	vault   *vault.Client

	mu      sync.Mutex
	backend secret.Backend
}

// New checks the OPENSHELL_CREDSTORE_BACKEND and OPENSHELL_VAULT_* settings. The files
// in dir are made on first use, so a user with no provider has none, and waits for none.
func New(dir string, getenv func(string) string) (*Service, error) {
	o, err := readOptions(getenv)
	s := &Service{dir: dir, options: o}
	if err == nil && o.backend != backendSQL {
		s.vault, err = vault.Connect(o.vault)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Close is called once no call is under way.
func (s *Service) Close() (err error) {
	if s.backend != nil {
		err = s.backend.Close()
	}
	if s.vault != nil {
		err = errors.Join(err, s.vault.Close())
	}
	return err
}

// Shared reports whether several processes can keep the same secrets with these settings.
func (s *Service) Shared() bool { return s.options.shared() }

// Ready fails if it could not read its secrets just now.
func (s *Service) Ready(ctx context.Context) error {
	return s.with(ctx, func(backend secret.Backend) error { return backend.Ready(ctx) })
}

// with runs one operation, and gives its error a status code.
func (s *Service) with(ctx context.Context, operation func(secret.Backend) error) (err error) {
	s.mu.Lock()
	backend := s.backend
	if backend == nil {
		if backend, err = s.options.open(ctx, s.dir, s.vault); err == nil {
			s.backend = backend
		}
	}
	s.mu.Unlock()
	if err == nil {
		err = operation(backend)
	}
	if err == nil {
		return nil
	}
	for kind, code := range map[error]codes.Code{
		secret.ErrNotFound: codes.NotFound, secret.ErrExists: codes.AlreadyExists,
		secret.ErrLocked: codes.FailedPrecondition, errors.ErrUnsupported: codes.FailedPrecondition,
	} {
		if errors.Is(err, kind) {
			return status.Error(code, err.Error())
		}
	}
	return status.Error(codes.Unavailable, err.Error())
}

func (s *Service) withSecret(ctx context.Context, name *credstorev1.SecretName, operation func(secret.Backend, secret.Name) error) error {
	if !namePart.MatchString(name.GetWorkspace()) || !namePart.MatchString(name.GetId()) {
		return status.Error(codes.InvalidArgument, "a secret's workspace and id are each 1 to 64 lower-case letters, digits or hyphens")
	}
	return s.with(ctx, func(backend secret.Backend) error {
		return operation(backend, secret.Name{Workspace: name.GetWorkspace(), ID: name.GetId()})
	})
}

// CreateSecret stores a new secret.
func (s *Service) CreateSecret(ctx context.Context, request *credstorev1.CreateSecretRequest) (*credstorev1.CreateSecretResponse, error) {
	if size := len(request.GetValue()); size == 0 || size > maxValueBytes {
		return nil, status.Errorf(codes.InvalidArgument, "a secret has 1 to %d bytes", maxValueBytes)
	}
	return &credstorev1.CreateSecretResponse{}, s.withSecret(ctx, request.GetName(), func(backend secret.Backend, name secret.Name) error {
		return backend.Create(ctx, name, request.GetValue())
	})
}

// GetSecret returns a secret's value.
func (s *Service) GetSecret(ctx context.Context, request *credstorev1.GetSecretRequest) (*credstorev1.GetSecretResponse, error) {
	response := &credstorev1.GetSecretResponse{}
	return response, s.withSecret(ctx, request.GetName(), func(backend secret.Backend, name secret.Name) (err error) {
		response.Value, err = backend.Get(ctx, name)
		return err
	})
}

// DeleteSecret removes a secret.
func (s *Service) DeleteSecret(ctx context.Context, request *credstorev1.DeleteSecretRequest) (*credstorev1.DeleteSecretResponse, error) {
	return &credstorev1.DeleteSecretResponse{}, s.withSecret(ctx, request.GetName(), func(backend secret.Backend, name secret.Name) error {
		return backend.Delete(ctx, name)
	})
}

// RotateKey puts every secret under a new key.
func (s *Service) RotateKey(ctx context.Context, _ *credstorev1.RotateKeyRequest) (*credstorev1.RotateKeyResponse, error) {
	response := &credstorev1.RotateKeyResponse{}
	return response, s.with(ctx, func(backend secret.Backend) error {
		count, err := backend.Rotate(ctx)
		response.Secrets = int64(count)
		return err
	})
}

// GetLocation leaves out the folder and Vault's address, which may change while the secrets stay.
func (s *Service) GetLocation(ctx context.Context, _ *credstorev1.GetLocationRequest) (*credstorev1.GetLocationResponse, error) {
	response := &credstorev1.GetLocationResponse{Location: s.options.backend}
	return response, s.with(ctx, func(backend secret.Backend) error {
		if database, ok := backend.(*envelope.Store); ok {
			response.Location += " database " + database.ID()
		}
		if s.vault != nil {
			response.Location += " at " + path.Join(s.options.vault.Namespace, s.options.mount, s.options.path)
		}
		return nil
	})
}
