package store

import (
	"database/sql"
	"errors"

	"github.com/openshell/openshell/internal/sqlstore"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// QuotaTopic is notified when any workspace's quota changes.
const QuotaTopic = "quotas"

// Quota returns the limits that were set for a workspace, which may be none.
func (tx Tx) Quota(workspace string) (*gatewayv1.Allowance, error) {
	own := &gatewayv1.Allowance{}
	err := tx.sql.Row(`SELECT sandboxes, cpu_millis, memory_bytes, calls_per_second FROM quotas WHERE workspace = $1`, workspace).
		Scan(&own.Sandboxes, &own.CpuMillis, &own.MemoryBytes, &own.CallsPerSecond)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return own, err
}

// PutQuota replaces them.
func (tx Tx) PutQuota(workspace string, own *gatewayv1.Allowance) error {
	if err := tx.DeleteQuota(workspace); err != nil {
		return err
	}
	return tx.sql.Exec(`INSERT INTO quotas (workspace, sandboxes, cpu_millis, memory_bytes, calls_per_second) VALUES ($1, $2, $3, $4, $5)`,
		workspace, own.Sandboxes, own.CpuMillis, own.MemoryBytes, own.CallsPerSecond)
}

// DeleteQuota leaves a workspace to the defaults.
func (tx Tx) DeleteQuota(workspace string) error {
	tx.sql.Notify(QuotaTopic)
	return tx.sql.Exec(`DELETE FROM quotas WHERE workspace = $1`, workspace)
}

// CountSandboxes includes those that are stopped, or still being deleted.
func (tx Tx) CountSandboxes(workspace string) (count int64, err error) {
	err = tx.sql.Row(`SELECT COUNT(*) FROM sandboxes WHERE workspace = $1`, workspace).Scan(&count)
	return count, err
}

// LiveSandboxes visits those of a workspace that may have processes, or are about to.
func (tx Tx) LiveSandboxes(workspace string, visit func(*Sandbox)) error {
	return tx.sql.Each(func(row sqlstore.Scanner) error {
		s, err := scanSandbox(row)
		if err == nil {
			visit(s)
		}
		return err
	}, selectSandboxes+`WHERE workspace = $1 AND (desired = $2 OR stage <> $3)`, workspace, Running, Over)
}
