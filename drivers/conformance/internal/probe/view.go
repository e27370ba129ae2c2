package probe

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Look describes the probe's own process and network.
var Look = Op[None, View]{"look", look}

// A View is what a process can learn of its fence without sending anything.
type View struct {
	UID, GID int
	// Status is /proc/self/status.
	Status map[string]string
	// Home is the variable, and Workdir the working directory.
	Home, Workdir string
	// Nonce tells one process from another.
	Nonce string
	// WaysOut are the interfaces, addresses and routes that are not loopback's.
	WaysOut []string
	// LoopbackRoutes shows that routes can be seen at all.
	LoopbackRoutes int
}

func look(None) (View, error) {
	v := View{UID: os.Geteuid(), GID: os.Getegid(), Status: map[string]string{}, Home: os.Getenv("HOME"), Nonce: rand.Text()}
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return v, err
	}
	for line := range strings.Lines(string(status)) {
		name, value, _ := strings.Cut(line, ":")
		v.Status[name] = strings.TrimSpace(value)
	}
	if v.Workdir, err = os.Getwd(); err != nil {
		return v, err
	}
	loopback, err := v.noteInterfaces()
	if err != nil {
		return v, err
	}
	return v, v.noteRoutes(loopback)
}

func (v *View) noteInterfaces() (loopback int, err error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return 0, err
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagLoopback != 0 {
			loopback = i.Index
		} else if i.Flags&net.FlagUp != 0 {
			v.WaysOut = append(v.WaysOut, "the interface "+i.Name)
		}
	}
	addresses, err := net.InterfaceAddrs()
	for _, address := range addresses {
		if prefix, ok := address.(*net.IPNet); !ok || !prefix.IP.IsLoopback() {
			v.WaysOut = append(v.WaysOut, "the address "+address.String())
		}
	}
	return loopback, err
}

// noteRoutes asks netlink, since /proc/net/route shows only one table of many.
func (v *View) noteRoutes(loopback int) error {
	dump, err := syscall.NetlinkRIB(unix.RTM_GETROUTE, unix.AF_UNSPEC)
	if err != nil {
		return err
	}
	messages, err := syscall.ParseNetlinkMessage(dump)
	if err != nil {
		return err
	}
	for _, message := range messages {
		var route unix.RtMsg
		if _, err := binary.Decode(message.Data, binary.NativeEndian, &route); err != nil || message.Header.Type != unix.RTM_NEWROUTE {
			continue
		}
		attributes, err := syscall.ParseNetlinkRouteAttr(&message)
		if err != nil {
			return err
		}
		to, device := "everywhere", 0
		for _, attribute := range attributes {
			if address, ok := netip.AddrFromSlice(attribute.Value); ok && attribute.Attr.Type == unix.RTA_DST {
				to = fmt.Sprint(address, "/", route.Dst_len)
			} else if attribute.Attr.Type == unix.RTA_OIF {
				device = int(binary.NativeEndian.Uint32(attribute.Value))
			}
		}
		switch {
		case device == loopback:
			v.LoopbackRoutes++
		case route.Type != unix.RTN_BLACKHOLE && route.Type != unix.RTN_UNREACHABLE && route.Type != unix.RTN_PROHIBIT:
			v.WaysOut = append(v.WaysOut, "a route to "+to)
		}
	}
	return nil
}
