package engine

import (
	"context"
	"fmt"
	"regexp"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
)

// The networks that every engine has for a supervisor. Any other is one that the operator has made.
const hostNetwork, bridgeNetwork = "host", "bridge"

// networkName leaves out the modes that join another container's network.
var networkName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}$`)

func (d *Driver) onNamedNetwork() bool {
	return d.supervisorNetwork != hostNetwork && d.supervisorNetwork != bridgeNetwork
}

// checkNetwork refuses a network that supervisors could not be put on.
func (d *Driver) checkNetwork(ctx context.Context, c *connection) error {
	if !d.onNamedNetwork() {
		return nil
	}
	if networkName.MatchString(d.supervisorNetwork) && d.supervisorNetwork != "none" {
		if _, err := c.NetworkInspect(ctx, d.supervisorNetwork, client.NetworkInspectOptions{}); !errdefs.IsNotFound(err) {
			return err
		}
	}
	return fmt.Errorf("OPENSHELL_SUPERVISOR_NETWORK is %.40q; set it to host or bridge, or to a network that `%s network ls` lists, and run `openshell gateway stop`",
		d.supervisorNetwork, d.name)
}
