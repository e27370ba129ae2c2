package sandbox_test

import (
	"testing"

	"google.golang.org/grpc/codes"

	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	"github.com/openshell/openshell/sandbox/internal/rig"
)

func TestSymlinkDoesNotLeadAPathOutOfABoundary(t *testing.T) {
	beneath := func(path string, folders ...string) *runtimev1.Workload {
		return rig.Workload(&runtimev1.PathRule{Path: path, Beneath: folders})
	}
	read := `print(outcome(open, "/data/sub/file"))`
	equal(t, rig.Start(t, beneath("/sealed/to-data")).Python(read), "ok")
	// The folder may be a link itself.
	equal(t, rig.Start(t, beneath("/to-data/sub", "/to-data")).Python(read), "ok")

	v := rig.Start(t, beneath("/sealed/to-data", "/data", "/sealed"))
	equal(t, v.Python(read), "EACCES")
	equal(t, v.Confinement.GetSkipped()[0].GetReason(), `a symlink leads it to "/data", out of "/sealed", and a boundary allows it only as a part of that folder`)

	strict := beneath("/sealed/to-data", "/sealed")
	strict.Files.HardRequirement = true
	_, err := rig.Boot(t, rig.Options{}).Attach(&runtimev1.Setup{Workload: strict})
	refusal(t, err, codes.FailedPrecondition, `out of "/sealed"`)
}
