package main

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/drivers/local"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

// A leak happens at each start, and may change the request.
type leak func(request *driverv1.StartSandboxRequest, stateDir string) error

var leaks = map[string]leak{
	// As an orchestrator would mount a secret into the wrong container.
	"token-inside": func(request *driverv1.StartSandboxRequest, _ string) error {
		dir := scratch(request.GetSpec().GetUid())
		bootstrap, err := proto.Marshal(request.GetSupervisor())
		request.Spec.Mounts = append(request.Spec.Mounts, &driverv1.Mount{HostPath: dir, Path: "/somewhere/config"})
		return errors.Join(err, os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, "bootstrap"), base64.StdEncoding.AppendEncode(nil, bootstrap), 0o644))
	},
	"token-logged": func(request *driverv1.StartSandboxRequest, _ string) error {
		log.Print(request)
		return nil
	},
	"token-in-error": func(request *driverv1.StartSandboxRequest, _ string) error {
		return fmt.Errorf("\x1b[2Jcannot start with %s", request.GetSupervisor().GetSessionToken())
	},
	// Neither file's name gives its sandbox away.
	"token-file": func(request *driverv1.StartSandboxRequest, stateDir string) error {
		return os.WriteFile(filepath.Join(stateDir, rand.Text()), []byte(request.GetSupervisor().GetChannelToken()), 0o600)
	},
	"empty-file": func(_ *driverv1.StartSandboxRequest, stateDir string) error {
		return os.WriteFile(filepath.Join(stateDir, rand.Text()), nil, 0o600)
	},
	// It ends with the tests' PID namespace.
	"process": func(*driverv1.StartSandboxRequest, string) error {
		helper := exec.Command("/bin/sleep", "600")
		helper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		return helper.Start()
	},
	// The folder stands for an engine.
	"volume": func(request *driverv1.StartSandboxRequest, _ string) error {
		return os.WriteFile(filepath.Join(os.Getenv("ENGINE"), "volume-"+request.GetSpec().GetName()), nil, 0o600)
	},
}

func scratch(uid string) string { return filepath.Join(os.TempDir(), filepath.Base(uid)) }

// leaky is the local driver with one leak.
type leaky struct {
	*local.Driver
	leak     leak
	stateDir string
}

func (d leaky) StartSandbox(ctx context.Context, request *driverv1.StartSandboxRequest) (*driverv1.Instance, error) {
	if err := d.leak(request, d.stateDir); err != nil {
		return nil, err
	}
	return d.Driver.StartSandbox(ctx, request)
}

func (d leaky) DeleteSandbox(ctx context.Context, request *driverv1.DeleteSandboxRequest) (*driverv1.DeleteSandboxResponse, error) {
	response, err := d.Driver.DeleteSandbox(ctx, request)
	if err != nil {
		return nil, err
	}
	return response, os.RemoveAll(scratch(request.GetUid()))
}
