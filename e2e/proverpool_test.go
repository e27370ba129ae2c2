package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

func TestMissingZ3IsOnlyAWarning(t *testing.T) {
	w := newWorld(t)
	w.openshell("doctor").ok().says("✓ openshell-prover")
	w.Env = append(w.Env, "OPENSHELL_Z3_LIBRARY=/absent/libz3.so")
	w.openshell("doctor").ok().says("⚠ openshell-prover", "/absent/libz3.so", "This machine can run sandboxes")
	w.openshell("run", "--", "true").ok()
}

func TestNoMountLeadsToAProversSocket(t *testing.T) {
	w := newWorld(t)
	folder := filepath.Join(w.Project, "provers")
	check(t, os.Mkdir(folder, 0o700))
	w.write("provers/1.sock", "stands for a socket")
	w.Env = append(w.Env, "OPENSHELL_PROVER_ADDRESS=unix:"+folder+"/1.sock")
	w.openshell("run", "--", "sh", "-c", "ls provers; echo done").ok().says("done").omits("1.sock")
}
