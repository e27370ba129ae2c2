package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/openshell/openshell/internal/client/home"
	"github.com/openshell/openshell/internal/client/localgw"
	"github.com/openshell/openshell/internal/lazyregexp"
	"github.com/openshell/openshell/internal/sibling"
	openshell "github.com/openshell/openshell/sdk/go"
)

const (
	defaultWorkspace = "default"
	// globalScope names the policy and the settings of all sandboxes.
	globalScope = "global"
)

// workspaceName also keeps out "-", which the API takes for every workspace.
var workspaceName = lazyregexp.New(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

// localGateway is this user's own, whichever gateway is chosen.
func (a *app) localGateway() (localgw.Gateway, error) {
	dirs, err := home.Find()
	return localgw.Gateway{Dirs: dirs, Program: func() (string, error) { return sibling.Path("openshell-gateway") }}, err
}

// connect sets a.client. If it is one of the local gateway, its calls start that whenever none answers.
func (a *app) connect() (err error) {
	if a.client == nil {
		a.client, err = a.newClient(true)
	}
	return err
}

// connectIfRunning is like connect, but never starts a gateway.
func (a *app) connectIfRunning() (_ *target, err error) {
	a.client, err = a.newClient(false)
	return a.target, err
}

func (a *app) newClient(mayStart bool) (*openshell.Client, error) {
	t, err := a.aim()
	if err != nil {
		return nil, err
	}
	if !t.local() {
		return t.open()
	}
	gateway, err := a.localGateway()
	if err != nil {
		return nil, err
	}
	return openshell.New(gateway.Address(), t.patience(), openshell.WithDialer(func(ctx context.Context) (net.Conn, error) {
		if !mayStart {
			return gateway.Dial(ctx)
		}
		conn, started, err := gateway.DialOrStart(ctx, localgw.OnDemand())
		if started {
			a.trace("started the local gateway")
		}
		return conn, err
	}))
}

// connectTo connects, and returns the resource name of the sandbox in args, or else of the last one used.
func (a *app) connectTo(args []string) (string, error) {
	if err := a.connect(); err != nil {
		return "", err
	}
	if len(args) > 0 {
		return a.resourceName(args[0])
	}
	if last := a.lastSandbox(); last != "" {
		return a.resourceName(last)
	}
	return "", errors.New("no sandbox is named, and there is no last-used one; `openshell sandbox list` shows the names")
}

// connectToScope is connectTo for commands that take --global in place of a sandbox.
func (a *app) connectToScope(args []string, global bool) (string, error) {
	switch {
	case !global:
		return a.connectTo(args)
	case len(args) > 0:
		return "", usagef("a sandbox's name and --global exclude each other; keep one")
	}
	return globalScope, a.connect()
}

func (a *app) resourceName(sandbox string) (string, error) {
	if sandbox == "" || strings.Contains(sandbox, "/") {
		return "", usagef("%q is not a sandbox's name; `openshell sandbox list` shows the names", sandbox)
	}
	return openshell.SandboxName(a.workspace, sandbox), nil
}

func (a *app) parent() string { return "workspaces/" + a.workspace }

// shortName is the name that people use for a resource.
func shortName(resource string) string { return resource[strings.LastIndex(resource, "/")+1:] }

func workspaceOf(resource string) string {
	workspace, _, _ := strings.Cut(strings.TrimPrefix(resource, "workspaces/"), "/")
	return workspace
}

func (a *app) lastSandboxFile() string {
	if a.gateways.User == "" { // an endpoint can be used with no home folder
		return ""
	}
	file := filepath.Join(a.gateways.Folder(a.target.folder()), "last_sandbox")
	if a.workspace != defaultWorkspace {
		file += "." + a.workspace
	}
	return file
}

func (a *app) lastSandbox() string {
	name, _ := os.ReadFile(a.lastSandboxFile())
	return strings.TrimSpace(string(name))
}

// remember makes the sandbox the default of later commands.
func (a *app) remember(resource string) {
	if a.lastSandboxFile() == "" || a.lastSandbox() == shortName(resource) {
		return
	}
	if err := replaceFile(a.lastSandboxFile(), shortName(resource)+"\n"); err != nil {
		a.warn(fmt.Sprintf("cannot note %s as the last sandbox used, so name it in later commands: %v", shortName(resource), err))
	}
}

func (a *app) forget(resource string) {
	if a.lastSandbox() == shortName(resource) {
		os.Remove(a.lastSandboxFile())
	}
}

// replaceFile never lets a reader see part of the text.
func replaceFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft := fmt.Sprintf("%s.%d", path, os.Getpid())
	if err := os.WriteFile(draft, []byte(text), 0o600); err != nil {
		return err
	}
	return os.Rename(draft, path)
}
