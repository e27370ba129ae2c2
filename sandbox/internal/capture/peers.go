package capture

import (
	"encoding/binary"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"
)

// peerGeneration is the least number of later connections that one is remembered for.
// After that, getpeername on it shows a loopback address.
const peerGeneration = 1 << 14

// peerTable maps captured sockets to the addresses that they asked for. The runtime
// never learns that a connection has ended, so entries leave by age.
type peerTable struct {
	mu            sync.Mutex
	recent, older map[uint64]netip.AddrPort
}

func (t *peerTable) add(inode uint64, peer netip.AddrPort) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.recent == nil || len(t.recent) >= peerGeneration {
		t.recent, t.older = map[uint64]netip.AddrPort{}, t.recent
	}
	t.recent[inode] = peer
}

func (t *peerTable) find(inode uint64) (netip.AddrPort, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	peer, found := t.recent[inode]
	if !found {
		peer, found = t.older[inode]
	}
	return peer, found
}

// getpeername reports the address that a captured socket asked for, not the loopback one that it got.
func (b *Broker) getpeername(c *call) {
	peer, captured := b.peers.find(c.socketInode())
	if !captured {
		c.proceed()
		return
	}
	mem, err := c.openMemory()
	if err != nil {
		c.proceed()
		return
	}
	defer mem.close()
	if c.waiting() {
		c.finish(writeAddress(mem, c.args[1], c.args[2], encodeAddress(peer)))
	}
}

func writeAddress(mem memory, addressAt, lengthAt uint64, address []byte) error {
	var length [4]byte
	if !mem.read(lengthAt, length[:]) {
		return unix.EFAULT
	}
	room := int(int32(binary.NativeEndian.Uint32(length[:])))
	if room < 0 {
		return unix.EINVAL
	}
	binary.NativeEndian.PutUint32(length[:], uint32(len(address)))
	if !mem.write(addressAt, address[:min(room, len(address))]) || !mem.write(lengthAt, length[:]) {
		return unix.EFAULT
	}
	return nil
}
