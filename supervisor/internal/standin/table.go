// Package standin gives every name that a workload looks up a made-up address, and
// turns that address back into the name when the workload connects. No query ever
// leaves, so a lookup carries no data out.
package standin

import (
	"encoding/binary"
	"net/netip"
	"sync"

	"github.com/openshell/openshell/internal/proposal"
)

// Proxy is where the proxy variables point.
var Proxy = netip.MustParseAddrPort("198.18.0.2:3128")

// Advisor is the address of the advisor's name, which takes no room in the table.
var Advisor = netip.MustParseAddr("198.18.0.1")

const (
	// MaxNames bounds the table. An address stays good for the whole run, because
	// clients cache lookups, so nothing is ever evicted.
	MaxNames = 32768

	// firstAddress is 198.18.1.1, in the benchmarking range. Those below it are kept for our own services.
	firstAddress = 198<<24 | 18<<16 | 1<<8 | 1
)

// Table is safe for concurrent use. Its zero value is empty.
type Table struct {
	mu      sync.RWMutex
	indexes map[string]uint32
	names   []string
}

// Address returns the stand-in for a normalised name, or false if the table is full.
func (t *Table) Address(name string) (netip.Addr, bool) {
	if name == proposal.AdvisorHost {
		return Advisor, true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	index, known := t.indexes[name]
	if !known {
		if len(t.names) == MaxNames {
			return netip.Addr{}, false
		}
		if t.indexes == nil {
			t.indexes = make(map[string]uint32)
		}
		index = uint32(len(t.names))
		t.indexes[name] = index
		t.names = append(t.names, name)
	}
	var raw [4]byte
	binary.BigEndian.PutUint32(raw[:], firstAddress+index)
	return netip.AddrFrom4(raw), true
}

// Host returns the name that an address stands for, or else the address as text.
func (t *Table) Host(addr netip.Addr) string {
	if addr = addr.Unmap(); addr == Advisor {
		return proposal.AdvisorHost
	}
	if addr.Is4() {
		raw := addr.As4()
		index := binary.BigEndian.Uint32(raw[:]) - firstAddress
		t.mu.RLock()
		defer t.mu.RUnlock()
		if index < uint32(len(t.names)) {
			return t.names[index]
		}
	}
	return addr.String()
}
