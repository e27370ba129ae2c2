package e2e

import "testing"

func TestHeldTrafficGoesOnUnderAReadOnlyWildcardBoundary(t *testing.T) {
	w := newWorld(t)
	curl := need(t, "curl") + " -sS "
	seen := w.serve(api, nil)
	ceiling := rules(anyBinary, `host: "*.example.com", port: 443, protocol: rest, enforcement: enforce, access: read-only`) +
		"filesystem_policy: {include_workdir: true, read_only: [/bin, /tools]}\n"
	w.openshell("boundary", "set", "--policy", w.write("ceiling.yaml", ceiling)).ok()
	w.host("mkdir project; echo 'version: 1' >project/policy.yaml")

	// A question about the POST would hold it for longer than the test may take.
	win := w.window()
	win.enter("cd project; openshell run --ask-timeout 1h --policy policy.yaml -- sh -c '" + curl + apiURL + "/held; " + curl + "-d x " + apiURL + "/up'")
	win.shows(`(?s)Endpoints: ` + api + `:443.*read-only.*\[y/s/n\] ?$`)
	win.enter("s")
	win.shows(`(?s)not\s+saved.*hello.*policy_denied.*outside> ?$`)
	w.host("cd project; openshell run --policy policy.yaml -- true")

	// Auto mode answers too. The request that is held may itself be outside.
	box := w.sandbox("", "--ask-timeout", "1h", "--approval-mode", "auto")
	box.curl("-d", "x", apiURL+"/up").says("policy_denied")
	box.curl(apiURL + "/auto").prints("hello")
	box.rule("get").ok().says("Narrowed to what the boundary allows", "send POST /up")
	seen.are(t, "GET /held", "GET /auto")
}
