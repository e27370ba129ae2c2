package cli

import (
	"fmt"
	"testing"

	"github.com/openshell/openshell/internal/ocsf"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

func FuzzNoWorkloadPlantsACheckpoint(f *testing.F) {
	const token = checkpointPrefix + "1.7.aa.bb.cc"
	for _, seed := range []string{token, `","checkpoint":"` + token, "\n" + token, `\","checkpoint":"` + token} {
		f.Add(seed)
	}
	genuine := string(ocsf.Marshal(&auditv1.Event{Detail: &auditv1.Event_Checkpoint{Checkpoint: &auditv1.Checkpoint{Token: token}}}))
	f.Fuzz(func(t *testing.T, text string) {
		planted := ocsf.Marshal(&auditv1.Event{Message: text, Detail: &auditv1.Event_Http{Http: &auditv1.Http{Path: text}}})
		if checkpointIn(string(planted)) != "" || checkpointIn("<110>1 - "+genuine) != token || checkpointIn(token) != token {
			t.Fatalf("%s gives %q", planted, checkpointIn(string(planted)))
		}
	})
}

func TestTheLatestCheckpointsAreKeptInAnyOrder(t *testing.T) {
	var tokens []string
	for n := 3 * maxCheckpoints; n > 0; n-- {
		tokens = append(tokens, fmt.Sprintf("%s1.%d.aa", checkpointPrefix, n))
	}
	if kept := latest(tokens); len(kept) != maxCheckpoints || kept[0] != checkpointPrefix+"1.3000.aa" {
		t.Errorf("kept %d, from %s", len(kept), kept[0])
	}
}
