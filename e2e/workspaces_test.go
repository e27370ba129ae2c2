package e2e

import "testing"

func TestWorkspacesOnTheLocalGateway(t *testing.T) {
	w := newWorld(t)
	w.openshell("workspace", "create", "--name", "web", "--label", "team=a").ok()
	w.openshell("ws", "create", "--name", "web").exits(1).says("already exists")
	w.openshell("workspace", "list").matches(`^default +Active .* -$`).matches(`^web +Active .* team=a$`)
	w.openshell("workspace", "list", "--label-selector", "team=b").prints("No workspaces found.")
	w.openshell("workspace", "get", "web", "-o", "json").matches(`"team": "a"`)

	w.openshell("--workspace", "web", "sandbox", "create", "--name", "box", "--detach").ok()
	w.openshell("--workspace", "web", "sandbox", "exec", "-n", "box", "--", "echo", "hello").prints("hello")
	w.openshell("sandbox", "list", "--names").prints("")
	w.openshell("sandbox", "list", "--names", "--all-workspaces").prints("web/box")
	w.openshell("--workspace", "absent", "sandbox", "list").exits(1).says("openshell workspace list")

	w.openshell("workspace", "member", "add", "--workspace", "web", "--subject", "alice", "--role", "admin").ok()
	w.openshell("workspace", "member", "list", "--workspace", "web").matches(`^alice +admin$`)
	w.openshell("workspace", "member", "remove", "--workspace", "web", "--subject", "alice").ok()
	w.openshell("workspace", "member", "list", "--workspace", "web").prints("No members found.")

	w.openshell("token", "create", "--workspace", "web", "--name", "ci", "--ttl", "1h", "--scope", "sandbox:read").matches(`^osh1_[a-z2-7]{52}$`)
	w.openshell("token", "list", "--workspace", "web").matches(`^ci +user +sandbox:read `)
	w.openshell("token", "revoke", "--workspace", "web", "absent", "ci").exits(1).says("Revoked token ci")
	w.openshell("audit", "export", "--workspace", "web").matches(`token ci of .* revoked`)

	w.openshell("workspace", "delete", "web").exits(1).says("sandboxes: 1")
	w.openshell("--workspace", "web", "sandbox", "delete", "box").ok()
	w.openshell("workspace", "delete", "web").ok()
	w.leavesNothing()
}
