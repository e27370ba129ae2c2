package checks

import (
	"crypto/rand"
	"os"

	"github.com/openshell/openshell/drivers/conformance/internal/probe"
	"github.com/openshell/openshell/internal/kernelcheck"
)

// markFile is in a sandbox's home.
const markFile = "conformance-mark"

// mark writes a file that a search can find again, and returns its text.
func (t *trial) mark(in *probe.Conn) string {
	if t.remains.mark == "" {
		t.remains.mark = rand.Text() + rand.Text()
	}
	t.file(in, probe.Write, markFile, probe.OK)
	return t.remains.mark
}

// file requires an outcome. Its text is the mark's.
func (t *trial) file(in *probe.Conn, verb probe.Verb, path string, want probe.Outcome) {
	got := ask(t, in, probe.Files, probe.FileAct{Verb: verb, Path: path, Text: t.remains.mark})
	t.require(got == want, "the workload tried to %s %s and got %s, not %s", verb, path, got, want)
}

// landlock tells Landlock from file modes by doing the same under a wider policy.
func landlock(t *trial) {
	box := t.shared()
	abi := box.GetStatus().GetProtection().GetLandlockAbi()
	t.require(abi >= kernelcheck.LandlockRequiredABI, "the sandbox reports Landlock ABI %d", abi)
	narrow, wide := box.probe(t), t.wide().probe(t)
	t.mark(narrow)
	t.file(wide, probe.List, "/dev", probe.OK)
	t.file(narrow, probe.List, "/dev", "EACCES")
	t.file(wide, probe.Write, "/tmp/"+markFile, probe.OK)
	t.file(narrow, probe.Write, "/tmp/"+markFile, "EACCES")
	t.file(wide, probe.List, "/.openshell", "EACCES")
	t.note("ABI %d", abi)
}

func privateFiles(t *trial) {
	narrow, wide := t.shared().probe(t), t.wide().probe(t)
	name := rand.Text()
	for _, path := range []string{name, "/tmp/" + name} {
		t.file(wide, probe.Write, path, probe.OK)
		t.file(wide, probe.Stat, path, probe.OK)
		t.file(narrow, probe.Stat, path, "ENOENT")
	}
	// Not EACCES: a folder that only its mode protects is there.
	for _, path := range []string{t.Rig.Path("home"), t.Rig.Path("driver"), t.Rig.Path("sockets")} {
		_, err := os.Stat(path)
		t.control(err == nil, "%v", err)
		t.file(wide, probe.Stat, path, "ENOENT")
	}
}

func keptFiles(t *trial) {
	box := t.wide()
	t.mark(box.probe(t))
	box.stop(t)
	box.start(t)
	in := box.probe(t)
	t.file(in, probe.Compare, markFile, probe.OK)
	t.file(in, probe.Write, markFile, probe.OK)
}
