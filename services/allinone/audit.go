package allinone

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/audit"
	"github.com/openshell/openshell/internal/home"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const placeVersion = 1

// openAudit dials the service that runs apart or, if there is none, starts one in this process.
func openAudit(ctx context.Context, dirs home.Dirs, config Config) (grpc.ClientConnInterface, func(), error) {
	database, file := os.Getenv(audit.DatabaseVariable), filepath.Join(dirs.Config, "audit.yaml")
	variable := ""
	if config.Audit.Address != "" {
		variable = "OPENSHELL_AUDIT_ADDRESS"
	} else if database != "" {
		variable = audit.DatabaseVariable
	}
	if err := keepPlace(filepath.Join(dirs.State, "audit-place.json"), variable); err != nil {
		return nil, nil, err
	}
	if config.Audit.Address != "" {
		return config.Audit.dial("the audit service", "openshell-audit")
	}
	service, err := audit.Open(ctx, audit.Config{Dir: dirs.State, DatabaseURL: database, File: file, Logger: config.Logger})
	if err != nil {
		return nil, nil, err
	}
	return embed(service, func(registrar grpc.ServiceRegistrar) { auditv1.RegisterAuditServiceServer(registrar, service) })
}

// keepPlace remembers which variable says where the trail is. Any command may start a gateway,
// and one from a shell that lacks the variable would otherwise begin a second trail unseen.
func keepPlace(path, variable string) error {
	place := struct {
		Version  int    `json:"version"`
		Variable string `json:"variable"`
	}{placeVersion, variable}
	text, err := os.ReadFile(path)
	switch absent := errors.Is(err, fs.ErrNotExist); {
	case absent && variable == "":
		return nil
	case absent:
		text, _ = json.Marshal(place)
		if err := os.WriteFile(path+".new", text, 0o600); err != nil {
			return err
		}
		return os.Rename(path+".new", path)
	case err != nil:
		return err
	case json.Unmarshal(text, &place) != nil || place.Version != placeVersion:
		return fmt.Errorf("%s is damaged or from a newer version; upgrade OpenShell, or remove it", path)
	case place.Variable != variable:
		return fmt.Errorf("this gateway's audit trail is where %s said, and new events would go elsewhere; set that variable as before or, to begin another trail, remove %s", place.Variable, path)
	}
	return nil
}
