package sandbox_test

import (
	"fmt"
	"strconv"
	"testing"

	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
	"github.com/openshell/openshell/sandbox/internal/procfs"
	"github.com/openshell/openshell/sandbox/internal/rig"
)

func TestProcessLimitIsTheWorkloadsAlone(t *testing.T) {
	const limit = 20
	v := rig.Must(rig.Boot(t, rig.Options{MaxProcesses: limit, Ordinary: true}).Attach(&runtimev1.Setup{Workload: rig.Workload()}))(t)
	got := rig.Must(strconv.Atoi(v.Python(`
import resource, signal
soft, hard = resource.getrlimit(resource.RLIMIT_NPROC)
assert soft == hard
def child():
    if os.fork() == 0: os.closerange(0, 3); signal.pause()
print(1 + sum(outcome(child) == "ok" for _ in range(100)))`)))(t)
	// The main process counts too, and Go may have started another thread.
	if got < limit-4 || got > limit {
		t.Errorf("the command got %d processes under a limit of %d", got, limit)
	}
	equal(t, v.Run("echo", "still served"), "still served")
}

func TestWorkloadIsEndedBeforeTheRuntimeForMemory(t *testing.T) {
	v := rig.Start(t, rig.Workload())
	main := rig.Receive(t, v.Changes).GetPid()
	equal(t, v.Python(fmt.Sprintf(`
score = lambda pid: int(open(f"/proc/{pid}/oom_score_adj").read())
print(score("self"), score(%d), score(1) < 900)`, main)), "1000 900 True")
}

func TestStalledConnectsDoNotEachTakeAThread(t *testing.T) {
	const stalled = 100
	v := rig.Start(t, rig.Workload())
	v.Python(fmt.Sprintf(`
import threading, time
sockets = [socket.socket() for _ in range(%d)]
for s in sockets:
    s.setsockopt(socket.IPPROTO_IP, 21, 255) # IP_MINTTL, which drops the handshake's answer
threads = [threading.Thread(target=outcome, args=(s.connect, ("%s", 443)), daemon=True) for s in sockets]
for t in threads: t.start()
while all(t.is_alive() for t in threads): time.sleep(0.01)`, stalled, rig.StandIn))
	if threads := len(procfs.Threads(v.PID)); threads > stalled/2 {
		t.Errorf("the runtime has %d threads", threads)
	}
}
