package allinone

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/audit"
	"github.com/openshell/openshell/internal/durable"
	"github.com/openshell/openshell/internal/home"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const placeVersion = 1

// place is the file that remembers which variable says where the trail is. Any command may start a
// gateway, and one from a shell that lacks the variable would otherwise begin a second trail unseen.
type place struct {
	Version  int    `json:"version"`
	Variable string `json:"variable"`
}

// openAudit dials the service that runs apart or, if there is none, starts one in this process.
func openAudit(ctx context.Context, dirs home.Dirs, config Config) (conn grpc.ClientConnInterface, stop func(), err error) {
	database, path, now := os.Getenv(audit.DatabaseVariable), filepath.Join(dirs.State, "audit-place.json"), place{Version: placeVersion}
	if config.Audit.Address != "" {
		now.Variable = "OPENSHELL_AUDIT_ADDRESS"
	} else if database != "" {
		now.Variable = audit.DatabaseVariable
	}
	known, err := now.compare(path)
	if err != nil {
		return nil, nil, err
	}
	if config.Audit.Address != "" {
		conn, stop, err = config.Audit.dial("the audit service", "openshell-audit")
	} else {
		conn, stop, err = embedAudit(ctx, audit.Config{Dir: dirs.State, DatabaseURL: database, File: filepath.Join(dirs.Config, "audit.yaml"), Logger: config.Logger})
	}
	// A database that did not open has no trail to keep to.
	if err == nil && !known && now.Variable != "" {
		if err = durable.WriteJSON(path, now); err != nil {
			stop()
		}
	}
	return conn, stop, err
}

func embedAudit(ctx context.Context, config audit.Config) (grpc.ClientConnInterface, func(), error) {
	service, err := audit.Open(ctx, config)
	if err != nil {
		return nil, nil, err
	}
	return embed(service, func(registrar grpc.ServiceRegistrar) { auditv1.RegisterAuditServiceServer(registrar, service) })
}

// compare fails if another place was saved, and reports whether this one was.
func (p place) compare(path string) (saved bool, err error) {
	var before place
	text, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, err
	case json.Unmarshal(text, &before) != nil || before.Version != placeVersion:
		return false, fmt.Errorf("%s is damaged or from a newer version; upgrade OpenShell, or remove it", path)
	case before != p:
		return false, fmt.Errorf("this gateway's audit trail is where %s said, but new events would go by %s; set the variables as before or, to begin another trail, remove %s",
			before.Variable, cmp.Or(p.Variable, "the default"), path)
	}
	return true, nil
}
