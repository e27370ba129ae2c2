package providers

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/openshell/openshell/gateway/internal/store"
)

func TestCancelledSweepWakesTheRetry(t *testing.T) {
	k, _ := newKeeper(t, nil)
	var log strings.Builder
	k.Logger = slog.New(slog.NewTextHandler(&log, nil))
	changed, stop := k.DB.Listen(store.ProvidersTopic)
	defer stop()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	k.sweep(ctx)
	if !k.unswept.Load() || len(changed) == 0 || log.Len() > 0 {
		t.Errorf("unswept: %v, notices: %d, log: %q", k.unswept.Load(), len(changed), log.String())
	}
}
