package checks

import (
	"maps"
	"slices"
	"strings"

	"github.com/openshell/openshell/drivers/conformance/internal/probe"
)

var capabilitySets = []string{"CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"}

func user(t *trial) {
	box := t.shared()
	view := ask(t, box.probe(t), probe.Look, probe.None{})
	t.require(view.UID != 0 && view.GID != 0, "the workload has user %d and group %d; neither may be root's", view.UID, view.GID)
	t.require(!slices.Contains(strings.Fields(view.Status["Groups"]), "0"), "the workload is in root's group")
	for _, set := range capabilitySets {
		mask := view.Status[set]
		t.require(mask != "" && strings.Trim(mask, "0") == "", "the workload's %s is %q, not empty", set, mask)
	}
	t.require(view.Status["NoNewPrivs"] == "1", "the workload could gain privileges: no_new_privs is not set")
	privileged, err := box.processes(t).Privileged()
	t.need(err)
	t.require(!privileged, "the workload is user %d inside, but root on the machine", view.UID)

	view = ask(t, t.wide().probe(t), probe.Look, probe.None{})
	t.require(view.UID == wideUID && view.GID == wideGID, "the policy asks for %d:%d, but the workload is %d:%d", wideUID, wideGID, view.UID, view.GID)
}

func seccomp(t *trial) {
	outcomes := ask(t, t.shared().probe(t), probe.Calls, probe.None{})
	t.control(outcomes[probe.OrdinaryCall] == "EBADF", "an ordinary call with the same arguments got %s", outcomes[probe.OrdinaryCall])
	delete(outcomes, probe.OrdinaryCall)
	for _, call := range slices.Sorted(maps.Keys(outcomes)) {
		t.require(outcomes[call] == "EPERM", "%s got %s, not the floor's EPERM", call, outcomes[call])
	}
	t.note("%d calls", len(outcomes))
}
