// Package gateways keeps the shared gateways that a user has registered, which of them is
// selected, and the user's certificates and logins for them.
package gateways

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/openshell/openshell/internal/client/login"
)

// Local names the gateway that starts by itself. It has no registration.
const Local = "local"

// How a registration has its user prove who they are.
const (
	ByCertificate = "mtls"
	ByLogin       = "oidc"
	// ByToken has nothing stored: each command is given a token.
	ByToken = "token"
)

// The files that a registration may have in its folder.
const (
	AuthorityFile       = "mtls/ca.crt"
	CertificateFile     = "mtls/tls.crt"
	KeyFile             = "mtls/tls.key"
	IssuerAuthorityFile = "oidc_ca.crt"
)

const (
	formatVersion = 1
	metadataFile  = "metadata.json"
	selectionFile = "active_gateway"
)

// ErrUnknown means that no gateway has that name.
var ErrUnknown = errors.New("no gateway is registered")

// maxNameBytes is not in validName, since every command would pay for compiling a counted repeat.
const maxNameBytes = 128

var validName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]*$`)

// CheckName says whether a gateway can be called that.
func CheckName(name string) error {
	if len(name) > maxNameBytes || !validName.MatchString(name) {
		return fmt.Errorf("%q is not a gateway's name, which has letters, digits, dots, hyphens and underscores", name)
	}
	return nil
}

// Registry is two folders of the same layout. The user's shadows the system's, which is never written.
type Registry struct{ User, System string }

// Registration describes a shared gateway.
type Registration struct {
	Version  int          `json:"version"`
	Name     string       `json:"name"`
	Endpoint string       `json:"gateway_endpoint"`
	Auth     string       `json:"auth_mode"`
	OIDC     login.Client `json:"oidc,omitzero"`

	// System is set for one that the machine's administrator has put in place.
	System bool `json:"-"`
	// folder holds its files, and own the user's login. They differ for one of the system's.
	folder, own string
}

// File returns the path of one of its files, or "" if it has none.
func (g *Registration) File(name string) string {
	path := filepath.Join(g.folder, name)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return path
}

// Folder is where the user's files for that gateway are.
func (r Registry) Folder(name string) string { return filepath.Join(r.User, "gateways", name) }

// Get reads a registration.
func (r Registry) Get(name string) (*Registration, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	for _, root := range []string{r.User, r.System} {
		g := &Registration{System: root != r.User, folder: filepath.Join(root, "gateways", name), own: r.Folder(name)}
		switch err := readVersioned(filepath.Join(g.folder, metadataFile), g); {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return nil, fmt.Errorf("%w; run `openshell gateway remove %s` and add it again", err, name)
		case !slices.Contains([]string{ByCertificate, ByLogin, ByToken}, g.Auth):
			return nil, fmt.Errorf("gateway %s has the auth_mode %q, which is not supported; use mtls, oidc or token", name, g.Auth)
		}
		g.Name, g.OIDC.Authority = name, g.File(IssuerAuthorityFile)
		return g, nil
	}
	return nil, fmt.Errorf("%w as %s; `openshell gateway list` shows the names, and `openshell gateway add URL` adds one", ErrUnknown, name)
}

// List returns the registrations by name, and what is wrong with each that it cannot read.
func (r Registry) List() (found []*Registration, problems []error) {
	var names []string
	for _, root := range []string{r.User, r.System} {
		entries, _ := os.ReadDir(filepath.Join(root, "gateways")) // there need be none
		for _, entry := range entries {
			if entry.IsDir() && entry.Name() != Local && CheckName(entry.Name()) == nil {
				names = append(names, entry.Name())
			}
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if g, err := r.Get(name); err == nil {
			found = append(found, g)
		} else if !errors.Is(err, ErrUnknown) {
			problems = append(problems, err)
		}
	}
	return found, problems
}

// Add registers a gateway with these files, or replaces a registration of the same endpoint.
func (r Registry) Add(g Registration, files map[string][]byte) error {
	if err := CheckName(g.Name); err != nil {
		return err
	}
	if strings.EqualFold(g.Name, Local) {
		return errors.New("the name local is taken by the gateway that starts by itself; give another with --name")
	}
	folder := r.Folder(g.Name)
	unlock, err := lock(folder)
	if err != nil {
		return err
	}
	defer unlock()
	old, err := r.Get(g.Name)
	switch {
	case err == nil && !old.System && old.Endpoint != g.Endpoint:
		return fmt.Errorf("gateway %s is already registered, at %s; give another --name, or run `openshell gateway remove %[1]s`", g.Name, old.Endpoint)
	case err != nil && !errors.Is(err, ErrUnknown):
		return err
	}
	for _, name := range []string{AuthorityFile, CertificateFile, KeyFile, IssuerAuthorityFile} {
		// An earlier registration's trust ends with it. A key may be the only copy, so only Remove deletes one.
		if files[name] == nil && (old == nil || name == CertificateFile || name == KeyFile) {
			continue
		}
		if err := replace(filepath.Join(folder, name), files[name]); err != nil {
			return err
		}
	}
	g.Version = formatVersion
	return writeJSON(filepath.Join(folder, metadataFile), g)
}

// Remove forgets one of the user's registrations, even one that cannot be read, with its credentials and its selection.
func (r Registry) Remove(name string) error {
	g, err := r.Get(name)
	switch {
	case CheckName(name) != nil, errors.Is(err, ErrUnknown):
		return err
	case g != nil && g.System:
		return fmt.Errorf("gateway %s is registered for the whole machine, in %s; ask its administrator", name, g.folder)
	}
	unlock, err := lock(r.Folder(name))
	if err != nil {
		return err
	}
	defer unlock()
	if selected, _ := selection(r.User); selected == name {
		if err := replace(filepath.Join(r.User, selectionFile), nil); err != nil {
			return err
		}
	}
	return os.RemoveAll(r.Folder(name))
}

// Selected returns the name that the user has selected, or else the system, or else [Local].
func (r Registry) Selected() (string, error) {
	name, err := selection(r.User)
	if name == "" && err == nil {
		name, err = selection(r.System)
	}
	return cmp.Or(name, Local), err
}

// Select makes a gateway the one that commands use.
func (r Registry) Select(name string) error {
	text := []byte(name + "\n")
	if name != Local {
		if _, err := r.Get(name); err != nil {
			return err
		}
	} else if system, err := selection(r.System); system == "" && err == nil {
		text = nil // earlier versions refuse to run with any selection
	}
	return replace(filepath.Join(r.User, selectionFile), text)
}

func selection(root string) (string, error) {
	text, err := os.ReadFile(filepath.Join(root, selectionFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("cannot tell which gateway is selected: %w; name one with --gateway", err)
	}
	return strings.TrimSpace(string(text)), nil
}

func readVersioned(path string, into any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var header struct{ Version int }
	if json.Unmarshal(text, &header) != nil || header.Version != formatVersion || json.Unmarshal(text, into) != nil {
		return fmt.Errorf("%s is damaged, or from another program or a later version", path)
	}
	return nil
}
