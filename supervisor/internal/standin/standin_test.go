package standin

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"pgregory.net/rapid"
)

func query(name string, kind uint16) []byte {
	wire, err := new(dns.Msg).SetQuestion(name, kind).Pack()
	if err != nil {
		panic(err)
	}
	return wire
}

func describe(wire []byte) string {
	var reply dns.Msg
	if reply.Unpack(wire) != nil {
		return "nothing"
	}
	text := dns.RcodeToString[reply.Rcode]
	for _, record := range reply.Answer {
		text += " " + record.(*dns.A).A.String()
	}
	return text
}

func TestAnswers(t *testing.T) {
	var table Table
	for _, c := range []struct {
		name string
		kind uint16
		want string
	}{
		{"a.example.com.", dns.TypeA, "NOERROR 198.18.1.1"},
		{"b.example.com.", dns.TypeA, "NOERROR 198.18.1.2"},
		{"A.Example.COM.", dns.TypeA, "NOERROR 198.18.1.1"},
		{"a.example.com.", dns.TypeAAAA, "NOERROR"},
		{"a.example.com.", dns.TypeTXT, "NOTIMP"},
		{"app.localhost.", dns.TypeA, "NOERROR 127.0.0.1"},
		{"203.0.113.9.", dns.TypeA, "NXDOMAIN"},
		{`a\010b.example.com.`, dns.TypeA, "NXDOMAIN"},
		{"1.1.18.198.in-addr.arpa.", dns.TypePTR, "NXDOMAIN"},
	} {
		if reply, _ := table.Answer(query(c.name, c.kind)); describe(reply) != c.want {
			t.Errorf("%s %s: got %s, want %s", c.name, dns.TypeToString[c.kind], describe(reply), c.want)
		}
	}
}

func TestFullTableRefusesNewNamesAndKeepsOldOnes(t *testing.T) {
	var table Table
	for i := range MaxNames {
		if addr, _ := table.Address(fmt.Sprintf("n%d.test", i)); !netip.MustParsePrefix("198.18.0.0/15").Contains(addr) {
			t.Fatalf("name %d got %v", i, addr)
		}
	}
	if reply, err := table.Answer(query("new.test.", dns.TypeA)); describe(reply) != "REFUSED" || !errors.Is(err, ErrFull) {
		t.Errorf("got %s, %v", describe(reply), err)
	}
	if reply, _ := table.Answer(query("n0.test.", dns.TypeA)); describe(reply) != "NOERROR 198.18.1.1" {
		t.Errorf("got %s", describe(reply))
	}
}

func TestAddressLeadsBackToItsName(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var table Table
		given := map[netip.Addr]string{Advisor: "policy.local"}
		for _, name := range rapid.SliceOf(rapid.StringMatching(`[a-c]{1,2}\.test`)).Draw(t, "names") {
			addr, _ := table.Address(name)
			given[addr] = name
		}
		probe := netip.AddrFrom4([4]byte{198, 18, rapid.ByteRange(0, 1).Draw(t, "c"), rapid.ByteRange(0, 16).Draw(t, "d")})
		want, known := given[probe]
		if !known {
			want = probe.String()
		}
		if got := table.Host(netip.AddrFrom16(probe.As16())); got != want {
			t.Fatalf("%v leads to %s, want %s", probe, got, want)
		}
	})
}

func FuzzAnswer(f *testing.F) {
	f.Add(query("a.example.com.", dns.TypeA))
	f.Add(query(strings.Repeat(strings.Repeat("a", 62)+".", 4), dns.TypeA))
	f.Fuzz(func(t *testing.T, wire []byte) {
		var table Table
		reply, _ := table.Answer(wire)
		if reply != nil && (len(reply) > dns.MinMsgSize || string(reply[:2]) != string(wire[:2])) {
			t.Fatalf("the reply is too long for a datagram, or has another id: %x", reply)
		}
	})
}
