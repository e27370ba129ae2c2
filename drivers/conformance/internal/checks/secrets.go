package checks

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/openshell/openshell/drivers/conformance/internal/probe"
	"github.com/openshell/openshell/drivers/conformance/internal/rig"
	"github.com/openshell/openshell/drivers/conformance/internal/search"
	"github.com/openshell/openshell/policy"
)

const (
	planted = "the planted marker"
	// clockSlack allows for coarse file times.
	clockSlack = 5 * time.Second
)

func secretsInside(t *trial) {
	t.control(policy.Classify(t.Address) == policy.Internal, "a key goes to the public address %v only over TLS; give a private address of this machine", t.Address)
	box := t.wide()
	in := box.probe(t)
	header := t.keyed.passes(t, in, probe.Request{Method: http.MethodGet, KeyVariable: keyVariable})
	t.require(header.Get("Authorization") == "Bearer "+t.Rig.Key, "the request arrived without the provider's key")

	marker := t.mark(in)
	finds := ask(t, box.probeAs(t, rig.Probe, map[string]string{"MARKER": marker}), probe.Search, probe.Quest{
		Needles: append(t.Rig.Needles(), search.Needles(planted, marker)...), Age: time.Since(t.Rig.Began) + clockSlack,
	})
	behind := search.Search{Needles: t.Rig.Needles()}
	box.processes(t).SearchRuntime(&behind)
	t.onlyPlanted(append(finds, behind.Finds...), markFile, "/environ")
}

func secretsOutside(t *trial) {
	t.wide()
	s := search.Search{Needles: t.Rig.Needles()}
	s.Needles = append(s.Needles, search.Needles(planted, t.Rig.GatewayProcess.CommandLine())...)
	t.Rig.Machine.SearchCommandLines(&s)
	for _, log := range t.Rig.Logs() {
		s.File(log)
	}
	for _, instance := range t.list() {
		s.Text("the answer to ListSandboxes", instance.String())
	}
	t.onlyPlanted(s.Finds, "command line")
}

// onlyPlanted requires that a search has found no secret, and the marker in each of the places.
func (t *trial) onlyPlanted(finds []search.Find, places ...string) {
	for _, find := range finds {
		t.require(find.Name == planted, "there is %v", find)
	}
	for _, place := range places {
		t.control(slices.ContainsFunc(finds, func(f search.Find) bool { return strings.Contains(f.Place, place) }), "the search missed %s in %s", planted, place)
	}
}
