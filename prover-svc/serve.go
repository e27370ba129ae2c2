// Package prover checks policies with Z3, as a service or for one command.
package prover

import (
	"context"
	"log/slog"

	"github.com/openshell/openshell/internal/health"
	"github.com/openshell/openshell/internal/listen"
	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/prover-svc/internal/check"
	"github.com/openshell/openshell/prover-svc/internal/replica"
)

// Limits bound the time, memory and callers of one replica.
type Limits = replica.Limits

// ServeConfig is what [Serve] needs.
type ServeConfig struct {
	// Address is unix:PATH, or HOST:PORT together with TLS.
	Address string
	TLS     mtls.Files
	// HealthAddress, if it is set, is where to serve health over HTTP.
	HealthAddress string
	Limits        Limits
	// Listening is called with the address once callers can connect.
	Listening func(address string)
	Logger    *slog.Logger
}

// Ready loads Z3, or says how to get it.
func Ready() error { return check.Ready() }

// Serve runs one replica until ctx ends and the checks that it has accepted are answered.
// Without Z3 it runs, but reports that it is not serving.
func Serve(ctx context.Context, config ServeConfig) error {
	listener, err := listen.On(config.Address, config.TLS)
	if err != nil {
		return err
	}
	defer listener.Close()
	stop, err := health.ServeHTTP(config.HealthAddress, health.NewMonitor(ctx, func(context.Context) error { return check.Ready() }, config.Logger))
	if err != nil {
		return err
	}
	defer stop()
	config.Listening(listener.Address)
	return replica.Serve(ctx, listener, replica.Config{
		Engine: replica.Engine{Ready: check.Ready, Risk: check.Risk, Boundary: check.Boundary},
		Limits: config.Limits, Logger: config.Logger,
	})
}
