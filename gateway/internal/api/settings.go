package api

import (
	"cmp"
	"context"
	"fmt"

	"github.com/openshell/openshell/gateway/internal/authz"
	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/settings"
	"github.com/openshell/openshell/gateway/internal/store"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func (s *server) GetSettings(ctx context.Context, request *gatewayv1.GetSettingsRequest) (resolved *gatewayv1.Settings, err error) {
	err = s.DB.Read(ctx, func(tx store.Tx) error {
		sandbox, err := findScope(tx, request.GetScope())
		if err == nil {
			resolved, err = settings.Resolve(tx, policies.ScopeOf(sandbox))
		}
		return err
	})
	return resolved, err
}

func (s *server) SetSetting(ctx context.Context, request *gatewayv1.SetSettingRequest) (*gatewayv1.Settings, error) {
	value, err := settings.Parse(request.GetKey(), request.GetValue())
	if err != nil {
		return nil, err
	}
	return s.changeSetting(ctx, request.GetScope(), request.GetKey(), &value)
}

func (s *server) DeleteSetting(ctx context.Context, request *gatewayv1.DeleteSettingRequest) (*gatewayv1.Settings, error) {
	if err := settings.CheckKey(request.GetKey()); err != nil {
		return nil, err
	}
	return s.changeSetting(ctx, request.GetScope(), request.GetKey(), nil)
}

func (s *server) changeSetting(ctx context.Context, scope, key string, value *string) (resolved *gatewayv1.Settings, err error) {
	err = s.DB.WriteSynced(ctx, func(tx store.Tx) error {
		sandbox, err := findScope(tx, scope)
		if err != nil {
			return err
		}
		if err := s.putSetting(ctx, tx, sandbox, key, value); err != nil {
			return err
		}
		resolved, err = settings.Resolve(tx, policies.ScopeOf(sandbox))
		return err
	})
	return resolved, err
}

// putSetting sets or, for a nil value, removes a setting of a sandbox or, for a nil one, a global setting.
func (s *server) putSetting(ctx context.Context, tx store.Tx, sandbox *store.Sandbox, key string, value *string) error {
	if changed, err := settings.Put(tx, policies.ScopeOf(sandbox), key, value); err != nil || !changed {
		return err
	}
	revision, _, err := policies.Applicable(tx, sandbox)
	if err != nil {
		return err
	}
	actor := authz.Caller(ctx).Subject
	state, message := "SETTING_REMOVED", fmt.Sprintf("setting %s removed by %s", key, actor)
	if value != nil {
		state, message = "SETTING_CHANGED", fmt.Sprintf("setting %s set to %q by %s", key, *value, actor)
	}
	if sandbox == nil {
		message = "global " + message
	}
	return s.Policies.Announce(tx, sandbox, journal.Config(state, actor, cmp.Or(revision, &store.Revision{}).Info, message))
}
