package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
)

// count URL N gets URL/0 and so on, each once.
func count(args []string) error {
	const connections = 16
	total, err := strconv.Atoi(args[1])
	if err != nil {
		return err
	}
	var group errgroup.Group
	for first := range connections {
		group.Go(func() error {
			client := http.Client{Transport: &http.Transport{}}
			for n := first; n < total; n += connections {
				response, err := client.Get(fmt.Sprint(args[0], "/", n))
				if err != nil {
					return err
				}
				_, _ = io.Copy(io.Discard, response.Body) // the server's log has what matters
				response.Body.Close()
			}
			return nil
		})
	}
	return group.Wait()
}

// health ADDRESS prints what a gRPC server says of itself.
func health(args []string) error {
	conn, err := grpc.NewClient(args[0], grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	state, err := healthv1.NewHealthClient(conn).Check(context.Background(), &healthv1.HealthCheckRequest{})
	fmt.Println(state.GetStatus())
	return err
}
