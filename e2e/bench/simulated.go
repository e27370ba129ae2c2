package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/openshell/openshell/internal/token"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// simulatedDriver starts, for each sandbox, a supervisor that has a connection and a session of its own, and no workload.
type simulatedDriver struct {
	driverv1.UnimplementedDriverServiceServer
	// alive ends the supervisors.
	alive context.Context
	trust *tls.Config
}

func (*simulatedDriver) GetCapabilities(context.Context, *driverv1.GetCapabilitiesRequest) (*driverv1.Capabilities, error) {
	return &driverv1.Capabilities{Name: "simulated", Home: "/sandbox"}, nil
}

func (*simulatedDriver) ValidateSandbox(context.Context, *driverv1.ValidateSandboxRequest) (*driverv1.ValidateSandboxResponse, error) {
	return &driverv1.ValidateSandboxResponse{}, nil
}

func (d *simulatedDriver) StartSandbox(_ context.Context, request *driverv1.StartSandboxRequest) (*driverv1.Instance, error) {
	go func() {
		// Its sandbox then never gets ready, or never loads a change, which fails the run.
		if err := d.supervise(request.GetSupervisor()); d.alive.Err() == nil {
			fmt.Fprintln(os.Stderr, "bench: a supervisor lost its session:", err)
		}
	}()
	return &driverv1.Instance{Uid: request.GetSpec().GetUid(), Generation: request.GetGeneration(), Running: true}, nil
}

// WatchSandboxes has nothing to add, since no instance ever ends.
func (*simulatedDriver) WatchSandboxes(_ *driverv1.WatchSandboxesRequest, stream grpc.ServerStreamingServer[driverv1.WatchSandboxesResponse]) error {
	if err := stream.Send(&driverv1.WatchSandboxesResponse{}); err != nil {
		return err
	}
	<-stream.Context().Done()
	return nil
}

func (d *simulatedDriver) supervise(bootstrap *sessionv1.Bootstrap) error {
	conn, err := grpc.NewClient("passthrough:///"+bootstrap.GetGatewayAddress(), grpc.WithTransportCredentials(credentials.NewTLS(d.trust)))
	if err != nil {
		return err
	}
	defer conn.Close()
	session, err := sessionv1.NewSessionServiceClient(conn).OpenSession(token.Attach(d.alive, bootstrap.GetSessionToken()))
	for err == nil {
		var message *sessionv1.GatewayMessage
		if message, err = session.Recv(); err != nil {
			break
		}
		config := message.GetConfig()
		if welcome := message.GetWelcome(); welcome != nil {
			config = welcome.GetConfig()
		}
		if config != nil {
			err = session.Send(&sessionv1.SupervisorMessage{Message: &sessionv1.SupervisorMessage_Status{Status: &sessionv1.Status{
				Confinement: &runtimev1.Confinement{}, ConfigRevision: config.GetRevision(), PolicyVersion: config.GetPolicyVersion(),
			}}})
		}
	}
	return err
}
