package standin

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/miekg/dns"

	"github.com/openshell/openshell/policy"
)

const ttlSeconds = 30

// ErrFull means that a query was refused because the table is full.
var ErrFull = fmt.Errorf("this run has looked up %d different names, which is the limit; stop and start the sandbox", MaxNames)

// Answer replies to a DNS query in wire format. The reply is nil if the query deserves none.
// The only error is [ErrFull], and it comes with a reply.
func (t *Table) Answer(wire []byte) ([]byte, error) {
	var query dns.Msg
	if query.Unpack(wire) != nil || query.Response {
		return nil, nil //nolint:nilerr // a resolver ignores what is not a query
	}
	reply := new(dns.Msg).SetReply(&query)
	reply.RecursionAvailable = true
	// Without compression a long name, said twice, would not fit a 512-byte datagram.
	reply.Compress = true
	var refusal error
	switch {
	case query.Opcode != dns.OpcodeQuery:
		reply.Rcode = dns.RcodeNotImplemented
	case len(query.Question) != 1:
		reply.Rcode = dns.RcodeFormatError
	default:
		reply.Answer, reply.Rcode = t.resolve(query.Question[0])
		if reply.Rcode == dns.RcodeRefused {
			refusal = ErrFull
		}
	}
	packed, _ := reply.Pack() // nil if the question cannot be echoed
	return packed, refusal
}

func (t *Table) resolve(q dns.Question) ([]dns.RR, int) {
	name, err := policy.NormalizeHost(q.Name)
	_, notLiteral := netip.ParseAddr(name)
	switch {
	case err != nil, notLiteral == nil, q.Qclass != dns.ClassINET, q.Qtype == dns.TypePTR:
		return nil, dns.RcodeNameError
	case q.Qtype == dns.TypeAAAA, q.Qtype == dns.TypeHTTPS, q.Qtype == dns.TypeSVCB:
		// Clients ask for these beside A, and musl takes an error for either as an error for both.
		return nil, dns.RcodeSuccess
	case q.Qtype != dns.TypeA:
		return nil, dns.RcodeNotImplemented
	}
	addr := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	if name != "localhost" && !strings.HasSuffix(name, ".localhost") {
		var ok bool
		if addr, ok = t.Address(name); !ok {
			return nil, dns.RcodeRefused
		}
	}
	header := dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: ttlSeconds}
	return []dns.RR{&dns.A{Hdr: header, A: addr.AsSlice()}}, dns.RcodeSuccess
}
