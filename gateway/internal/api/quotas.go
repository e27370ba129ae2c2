package api

import (
	"context"
	"fmt"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/store"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func (s *server) GetQuota(ctx context.Context, request *gatewayv1.GetQuotaRequest) (quota *gatewayv1.Quota, err error) {
	workspace, err := parseParent(request.GetWorkspace())
	if err != nil {
		return nil, err
	}
	err = s.DB.Read(ctx, func(tx store.Tx) (err error) {
		if _, err := findWorkspace(tx, workspace); err != nil {
			return err
		}
		quota, err = s.Warden.Quota(tx, workspace)
		return err
	})
	return quota, err
}

func (s *server) UpdateQuota(ctx context.Context, request *gatewayv1.UpdateQuotaRequest) (quota *gatewayv1.Quota, err error) {
	workspace, err := parseParent(request.GetWorkspace())
	if err != nil {
		return nil, err
	}
	err = s.DB.WriteSynced(ctx, func(tx store.Tx) (err error) {
		if _, err := findWorkspace(tx, workspace); err != nil {
			return err
		}
		if err := s.Warden.SetQuota(tx, workspace, request.GetOverrides(), request.GetUseDefaults()); err != nil {
			return err
		}
		if quota, err = s.Warden.Quota(tx, workspace); err != nil {
			return err
		}
		actor, limits := authz.Caller(ctx).Subject, quota.GetLimits()
		event := journal.Config("QUOTA_UPDATED", actor, nil, "quota of workspace "+workspace+" updated by "+actor)
		event.GetConfig().Changes = []string{
			fmt.Sprint("sandboxes = ", limits.GetSandboxes()), fmt.Sprint("cpu_millis = ", limits.GetCpuMillis()),
			fmt.Sprint("memory_bytes = ", limits.GetMemoryBytes()), fmt.Sprint("calls_per_second = ", limits.GetCallsPerSecond()),
		}
		s.Journal.RecordInWorkspace(tx, workspace, event)
		return nil
	})
	return quota, err
}
