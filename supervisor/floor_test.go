package supervisor

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/openshell/openshell/internal/egress"
	"github.com/openshell/openshell/policy"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
	"github.com/openshell/openshell/supervisor/internal/guard"
	"github.com/openshell/openshell/supervisor/internal/journal"
	"github.com/openshell/openshell/supervisor/internal/keys"
)

// floorCase is one flow under a gateway's configuration. Its lookup is made up, and nothing is dialled.
type floorCase struct {
	endpoint, host, resolvesTo, machine, open string
	proxy                                     *sessionv1.OuterProxy
}

func (c floorCase) guard(t *testing.T) *guard.Guard {
	proxy, err := egress.NewOuterProxy(c.proxy)
	if err != nil {
		t.Fatal(err)
	}
	return guard.New(journal.New(""), egress.Resolver{Proxy: proxy, Lookup: func(context.Context, string) (addrs []netip.Addr, _ error) {
		for addr := range strings.FieldsSeq(c.resolvesTo) {
			addrs = append(addrs, netip.MustParseAddr(addr))
		}
		return addrs, nil
	}}, &keys.Ring{})
}

func (c floorCase) admit(t *testing.T, g *guard.Guard, restricted bool) (*guard.Pass, guard.Ruling) {
	t.Helper()
	machine, _ := netip.ParseAddr(c.machine)
	_, engine, err := compile(&sessionv1.Config{
		Policy:             fmt.Sprintf("{version: 1, network_policies: {r: {binaries: [{path: /bin/c}], endpoints: [{port: 443, %s}]}}}", c.endpoint),
		InternalRestricted: restricted, InternalCidrs: strings.Fields(c.open), ClosedCidrs: []string{"34.118.224.0/20"},
	}, machine, nil)
	if err != nil {
		t.Fatal(err)
	}
	g.Load(t.Context(), guard.Revision{Version: 1, Engine: engine})
	pass, ruling := g.Admit(t.Context(), guard.Flow{Caller: guard.Caller{Executable: "/bin/c"}, Host: cmp.Or(c.host, "a.example.com"), Port: 443})
	if pass != nil {
		context.AfterFunc(pass.Context(), pass.Release)
	}
	return pass, ruling
}

const exactHost = "host: a.example.com"

var trustedProxy = &sessionv1.OuterProxy{HttpsProxy: "proxy.example.com:3128", ResolvesNames: true}

func TestNoRuleReachesBelowTheFloor(t *testing.T) {
	const alias = "host.openshell.internal"
	for name, c := range map[string]floorCase{
		"an exact host":        {endpoint: exactHost, resolvesTo: "10.0.0.1"},
		"a closed range":       {endpoint: exactHost, resolvesTo: "34.118.224.10"},
		"one address of two":   {endpoint: exactHost, resolvesTo: "1.1.1.1 100.64.0.1"},
		"allowed_ips":          {endpoint: "host: '*.example.com', allowed_ips: [10.0.0.0/8]", resolvesTo: "10.0.0.1"},
		"a literal":            {endpoint: "host: 192.168.0.1", host: "192.168.0.1", resolvesTo: "192.168.0.1"},
		"NAT64":                {endpoint: exactHost, resolvesTo: "64:ff9b::a00:1"},
		"the machine":          {endpoint: "host: " + alias, host: alias, machine: "172.17.0.1", resolvesTo: "172.17.0.1"},
		"a public machine":     {endpoint: "host: " + alias, host: alias, machine: "1.1.1.1", resolvesTo: "1.1.1.1"},
		"through outer proxy":  {endpoint: exactHost, resolvesTo: "10.0.0.1", proxy: &sessionv1.OuterProxy{HttpsProxy: trustedProxy.GetHttpsProxy()}},
		"a proxy that is told": {endpoint: exactHost, resolvesTo: "10.0.0.1", proxy: trustedProxy},
	} {
		t.Run(name, func(t *testing.T) {
			g := c.guard(t)
			before, ruling := c.admit(t, g, false)
			if before == nil {
				t.Fatalf("refused with no floor: %+v", ruling)
			}
			c.open = "10.9.0.0/16"
			if pass, ruling := c.admit(t, g, true); pass != nil || ruling.Code != policy.CodeSSRFDenied || !strings.Contains(ruling.Reason, "OPENSHELL_INTERNAL_CIDRS") {
				t.Errorf("under the floor: %+v", ruling)
			}
			if before.Context().Err() == nil {
				t.Error("the open connection outlived the floor's arrival")
			}
			for addr := range strings.FieldsSeq(c.resolvesTo) {
				c.open += fmt.Sprintf(" %s/%d", addr, netip.MustParseAddr(addr).BitLen())
			}
			if pass, ruling := c.admit(t, g, true); pass == nil {
				t.Errorf("refused with its address listed: %+v", ruling)
			}
		})
	}
}

func TestUnderAFloorTheOuterProxyIsAskedOnlyForVettedAddresses(t *testing.T) {
	c := floorCase{endpoint: exactHost, proxy: trustedProxy}
	if pass, ruling := c.admit(t, c.guard(t), true); pass != nil || !strings.Contains(ruling.Reason, "checks every address itself") {
		t.Errorf("a name that only the proxy knows: %+v", ruling)
	}
	c.resolvesTo = "1.1.1.1"
	pass, _ := c.admit(t, c.guard(t), true)
	asked := make(chan string, 1)
	conn, err := egress.NewDialer(egress.Config{Connect: func(context.Context, string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			if request, err := http.ReadRequest(bufio.NewReader(far)); err == nil {
				asked <- request.Host
				_, _ = io.WriteString(far, "HTTP/1.1 200 OK\r\n\r\n")
			}
		}()
		return near, nil
	}}).Dial(t.Context(), pass.Route)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if target := <-asked; target != "1.1.1.1:443" {
		t.Errorf("the proxy was asked for %s", target)
	}
}
