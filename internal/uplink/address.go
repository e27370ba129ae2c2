package uplink

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/openshell/openshell/internal/lazyregexp"
)

// maxAddresses bounds a list, and what one name may resolve to.
const maxAddresses = 32

var hostName = lazyregexp.New(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,253}$`)

// Address is one place where a gateway serves TLS. Its certificate must name Host.
type Address struct {
	Host string
	Port uint16
}

func (a Address) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port))) }

// ParseAddresses reads HOST:PORT, or several separated by commas.
func ParseAddresses(list string) ([]Address, error) {
	var addresses []Address
	for entry := range strings.SplitSeq(list, ",") {
		if len(addresses) == maxAddresses {
			return nil, fmt.Errorf("there are more than %d addresses; give fewer, or a name that resolves to them", maxAddresses)
		}
		entry = strings.TrimSpace(entry)
		host, portText, errSplit := net.SplitHostPort(entry)
		port, errPort := strconv.ParseUint(portText, 10, 16)
		ip, errIP := netip.ParseAddr(host)
		// "unix:1" would be taken for a socket.
		named := hostName.MatchString(host) && host != "unix"
		switch {
		case errSplit != nil || errPort != nil || port == 0 || errIP != nil && !named || ip.Zone() != "":
			return nil, fmt.Errorf("%.80q is not HOST:PORT; write it like gateway.example.com:17670, with commas between several", entry)
		case ip.IsUnspecified():
			return nil, fmt.Errorf("%s can be listened on, but not dialled; give a name or address that the gateway's certificate has", entry)
		}
		addresses = append(addresses, Address{host, uint16(port)})
	}
	return addresses, nil
}
