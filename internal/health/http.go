package health

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"
)

const (
	requestLimit   = 5 * time.Second
	maxHeaderBytes = 8 << 10
)

// ServeHTTP answers /healthz and /readyz at the address until stop is called. It does nothing if the address is empty.
func ServeHTTP(address string, monitor *Monitor) (stop func(), err error) {
	if address == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--health-listen: %w", err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "alive") })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if monitor.Ready(r.Context()) != nil {
			http.Error(w, "not ready; the service's log says why", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	server := &http.Server{Handler: routes, ReadTimeout: requestLimit, WriteTimeout: requestLimit, MaxHeaderBytes: maxHeaderBytes}
	go server.Serve(listener) //nolint:errcheck // it ends by Close
	return func() { server.Close() }, nil
}

// Ask fails unless the service that serves health at the address, on this machine, is ready.
func Ask(ctx context.Context, address string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return errors.New("--health-check needs the service's --health-listen")
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(host, port)+"/readyz", nil)
	if err != nil {
		return err
	}
	// The default transport would go through a proxy.
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: requestLimit}).Do(request)
	if err != nil {
		return fmt.Errorf("the service does not answer: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New("the service is not ready; its log says why")
	}
	return nil
}
