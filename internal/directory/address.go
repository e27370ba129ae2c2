package directory

import (
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

var hostName = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*\.?$`)

// Address is a Unix socket, or else a host and port. A host's name stands for a replica at each of its addresses.
type Address struct {
	Socket string
	Host   string
	Port   uint16
}

// ParseAddresses reads a list of unix:PATH and HOST:PORT, separated by commas.
func ParseAddresses(list string) (addresses []Address, err error) {
	for text := range strings.SplitSeq(list, ",") {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		address, ok := parseAddress(text)
		if !ok {
			return nil, fmt.Errorf("%q is not an address; write unix:/path/to/service.sock or HOST:PORT", text)
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}

func parseAddress(text string) (Address, bool) {
	if path, ok := strings.CutPrefix(text, "unix:"); ok {
		return Address{Socket: filepath.Clean(path)}, filepath.IsAbs(path)
	}
	host, digits, err := net.SplitHostPort(text)
	if err != nil {
		return Address{}, false
	}
	if _, err := netip.ParseAddr(host); err != nil && !hostName.MatchString(host) {
		return Address{}, false
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	return Address{Host: host, Port: uint16(port)}, err == nil && port != 0
}

func (a Address) String() string {
	if a.Socket != "" {
		return "unix:" + a.Socket
	}
	return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port)))
}
