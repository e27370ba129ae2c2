package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/render"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

type infoRecord struct {
	Gateway        string          `json:"gateway"`
	Server         string          `json:"server"`
	Version        string          `json:"version"`
	Shared         bool            `json:"shared"`
	Drivers        []string        `json:"drivers"`
	Database       string          `json:"database"`
	Authentication []string        `json:"authentication"`
	Issuer         string          `json:"oidc_issuer,omitempty"`
	Replicas       []replicaRecord `json:"replicas"`
}

type replicaRecord struct {
	ID        string `json:"id"`
	Address   string `json:"address"`
	Version   string `json:"version"`
	StartedAt string `json:"started_at"`
	Sessions  int64  `json:"sessions"`
	Sandboxes int64  `json:"sandboxes"`
	Answering bool   `json:"answering"`
}

func (a *app) gatewayInfoCommand() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use: "info [flags]", Short: "Describe the gateway and its replicas, for a platform admin", Example: "  openshell gateway info -o json", Args: atMost(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.connect(); err != nil {
				return err
			}
			info, err := a.client.Gateway.GetGatewayInfo(cmd.Context(), new(gatewayv1.GetGatewayInfoRequest))
			if err != nil {
				return err
			}
			record := infoRecord{
				Gateway: a.target.String(), Server: a.target.endpoint, Version: info.GetStatus().GetVersion(), Shared: info.GetStatus().GetShared(),
				Drivers: append([]string{}, info.GetStatus().GetDrivers()...), Database: info.GetDatabase(),
				Authentication: append([]string{}, info.GetAuthentication()...), Issuer: info.GetOidcIssuer(), Replicas: []replicaRecord{},
			}
			for _, r := range info.GetReplicas() {
				record.Replicas = append(record.Replicas, replicaRecord{
					r.GetId(), r.GetAddress(), r.GetVersion(), r.GetStartTime().AsTime().Format(time.DateTime), r.GetSessions(), r.GetSandboxes(), r.GetAnswering(),
				})
			}
			return a.output(format, record, func() error { return a.showInfo(record) })
		},
	}
	outputFlag(cmd, &format)
	return cmd
}

func (a *app) showInfo(record infoRecord) error {
	err := render.Fields(a.stdout, "",
		[2]string{"Gateway", record.Gateway},
		[2]string{"Server", record.Server},
		[2]string{"Version", record.Version},
		[2]string{"Drivers", strings.Join(record.Drivers, ", ")},
		[2]string{"Database", record.Database},
		[2]string{"Authentication", strings.Join(record.Authentication, ", ")},
		[2]string{"OIDC issuer", record.Issuer})
	if err != nil || len(record.Replicas) == 0 {
		return err
	}
	rows := [][]string{{}, {"", "REPLICA", "ADDRESS", "VERSION", "STARTED", "SESSIONS", "SANDBOXES"}}
	for _, r := range record.Replicas {
		row := []string{"", r.ID, r.Address, r.Version, r.StartedAt, fmt.Sprint(r.Sessions), fmt.Sprint(r.Sandboxes)}
		if r.Answering {
			row[0] = "*"
		}
		rows = append(rows, row)
	}
	return render.Table(a.stdout, rows)
}
