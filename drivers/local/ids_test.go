package local_test

import (
	"fmt"
	"os"
	"testing"
)

// Git takes a file whose owner has another number for a changed one, and reads it again.
func TestMountedFilesKeepTheirOwnersNumbers(t *testing.T) {
	r := newRig(t)
	r.host(`mkdir p; touch p/file`)
	const script = `echo $(stat -c %u:%g /w/file) $(id -u):$(id -g) $(id -un)`
	ids := fmt.Sprintf("%d:%d", os.Geteuid(), os.Getegid())
	if isRoot || os.Geteuid() == 65534 || os.Getegid() == 0 {
		ids = "1000:1000"
	}
	spec := newSpec(r.mount("p", "/w", "rw"))
	r.start(spec, 1).want(script, ids+" "+ids+" sandbox")
	spec.User, spec.Group = "1234", "4321"
	r.start(spec, 2).want(script+`; umask 077; echo kept >~/private`, "1234:4321 1234:4321 sandbox")
	// A home that was written under other numbers, as by an earlier version, is still the workload's.
	spec.User, spec.Group = "", ""
	r.start(spec, 3).want(`echo $(stat -c %u:%g ~/private) $(cat ~/private)`, ids+" kept")
}
