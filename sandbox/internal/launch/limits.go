package launch

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/sandbox/internal/procfs"
)

// A Rank says how early the kernel ends a command and its descendants when memory runs out,
// in thousandths of the memory limit that are added to what each uses. The runtime has none.
type Rank int

const (
	// Ordinary is for any command but the main process.
	Ordinary Rank = 1000
	// Main spares an idle main process, whose end is the sandbox's, but not one that is the cause.
	Main Rank = 900
)

func (r Rank) assign(pid int) error {
	if err := os.WriteFile(procfs.Path(pid, "oom_score_adj"), []byte(strconv.Itoa(int(r))), 0); err != nil {
		return fmt.Errorf("rank the command for a lack of memory: %w", err)
	}
	return nil
}

// limitProcesses relies on the kernel counting all tasks of the sandbox's user, but
// holding each to its own limit: the runtime can still start threads when the workload cannot.
func limitProcesses(most uint64) error {
	if most == 0 {
		return nil
	}
	var limit unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_NPROC, &limit)
	if err == nil {
		err = unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: min(limit.Cur, most), Max: min(limit.Max, most)})
	}
	if err != nil {
		return fmt.Errorf("limit the number of processes: %w", err)
	}
	return nil
}
