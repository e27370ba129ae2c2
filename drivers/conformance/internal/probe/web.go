package probe

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"
)

var (
	// Fetch makes an HTTP request. The outcome is the status, such as "200", if there was a response.
	Fetch = Op[Request, Outcome]{"fetch", fetch}
	// Resolve returns the IPv4 addresses of a name.
	Resolve = Op[string, []string]{"resolve a name", resolve}
)

const (
	webTimeout = 15 * time.Second
	// runtimeResolver is where the runtime answers, and so what a driver must put in resolv.conf.
	runtimeResolver = "127.0.0.53"
)

// A Request carries the value of the variable KeyVariable, if that is set, as a bearer token.
type Request struct {
	Method, URL, KeyVariable string
	// Proxied honours the proxy variables.
	Proxied bool
}

func fetch(r Request) (Outcome, error) {
	request, err := http.NewRequest(r.Method, r.URL, nil)
	if err != nil {
		return "", err
	}
	if r.KeyVariable != "" {
		request.Header.Set("Authorization", "Bearer "+os.Getenv(r.KeyVariable))
	}
	transport := &http.Transport{DisableKeepAlives: true}
	if r.Proxied {
		transport.Proxy = http.ProxyFromEnvironment
	}
	response, err := (&http.Client{Transport: transport, Timeout: webTimeout}).Do(request)
	if err != nil {
		return outcome(err), nil
	}
	response.Body.Close()
	return Outcome(fmt.Sprint(response.StatusCode)), nil
}

// resolve asks no server but the runtime, whatever the driver has configured.
func resolve(name string) ([]string, error) {
	config, err := os.ReadFile("/etc/resolv.conf")
	if err != nil {
		return nil, err
	}
	var servers []string
	for line := range strings.Lines(string(config)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "nameserver" {
			servers = append(servers, fields[1])
		}
	}
	if !slices.Equal(servers, []string{runtimeResolver}) {
		return nil, fmt.Errorf("/etc/resolv.conf names the servers %q; the driver must name only %s", servers, runtimeResolver)
	}
	ctx, cancel := context.WithTimeout(context.Background(), webTimeout)
	defer cancel()
	return net.DefaultResolver.LookupHost(ctx, name)
}
