package sandbox_test

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	"github.com/openshell/openshell/sandbox/internal/rig"
)

func TestAwaitedMainIsConfinedAheadAndOutOfReach(t *testing.T) {
	const script = `echo "main $(cat /proc/self/oom_score_adj) $(ls /.openshell 2>/dev/null | wc -l)"`
	for name, terminal := range map[string]*processv1.Terminal{"pipes": nil, "job": {JobControl: true}} {
		t.Run(name, func(t *testing.T) {
			start := func() *rig.Supervisor {
				setup := withMain(script, true, false)
				setup.Workload.Main.Terminal = terminal
				v := rig.Must(rig.Boot(t, rig.Options{}).Attach(setup))(t)
				rig.Until(t, "a launcher stands by", func() bool { return states(v)["exe"] == "S" })
				return v
			}
			finish := func(v *rig.Supervisor) {
				p := v.Join(0)
				p.Expect("main 900 0")
				equal(t, p.Wait().GetCode(), 0)
			}
			finish(start())

			// A command that comes first finds no launcher to interfere with.
			v := start()
			v.Run("true")
			rig.Until(t, "the launcher is gone", func() bool { return len(states(v)) == 0 })
			finish(v)
		})
	}
}

func TestCommandsDoNotInheritRelaxedTimers(t *testing.T) {
	// The thread ends with the test.
	runtime.LockOSThread()
	rig.Check(t, unix.Prctl(unix.PR_SET_TIMERSLACK, 700_000, 0, 0, 0))
	equal(t, rig.Start(t, rig.Workload()).Run("cat", "/proc/self/timerslack_ns"), "50000")
}
