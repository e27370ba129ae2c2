package probe

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/openshell/openshell/drivers/conformance/internal/search"
)

var (
	// Files does one thing to one file.
	Files = Op[FileAct, Outcome]{"use a file", useFile}
	// Search looks for secrets in all that the workload can read.
	Search = Op[Quest, []search.Find]{"search", searchAll}
)

// A Verb is what is done to a file.
type Verb string

// The verbs.
const (
	Write Verb = "write"
	List  Verb = "list"
	// Compare is OK only if the file holds the act's text.
	Compare Verb = "read"
	// Stat is beyond Landlock, so it shows what is mounted.
	Stat Verb = "stat"
	// Scatter makes many empty folders in one, which takes a while to delete.
	Scatter Verb = "fill"
)

const scattered = 300

// A FileAct's relative path starts in the working directory.
type FileAct struct {
	Verb       Verb
	Path, Text string
}

func useFile(act FileAct) (Outcome, error) {
	var err error
	switch act.Verb {
	case Write:
		err = os.WriteFile(act.Path, []byte(act.Text), 0o644)
	case Compare:
		err = compare(act.Path, act.Text)
	case List:
		_, err = os.ReadDir(act.Path)
	case Stat:
		_, err = os.Stat(act.Path)
	case Scatter:
		for i := 0; i < scattered && err == nil; i++ {
			err = os.MkdirAll(fmt.Sprint(act.Path, "/", i), 0o755)
		}
	default:
		return "", fmt.Errorf("no such verb: %q", act.Verb)
	}
	return outcome(err), nil
}

func compare(path, want string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, int64(len(want))+1))
	if err == nil && string(text) != want {
		return errors.New("other contents")
	}
	return err
}

// Quest has the fields of a [search.Search]. Age takes the place of a time, since clocks may differ.
type Quest struct {
	Needles []search.Needle
	Age     time.Duration
}

// usualFolders are needed since no workload can list the root.
var usualFolders = strings.Fields("/app /bin /dev /etc /home /lib /media /mnt /opt /root /run /sbin /secrets /srv /tmp /usr /var /.openshell")

func searchAll(q Quest) ([]search.Find, error) {
	s := search.Search{Needles: q.Needles, Since: time.Now().Add(-q.Age)}
	for _, pattern := range []string{"/proc/[0-9]*/cmdline", "/proc/[0-9]*/environ", "/proc/[0-9]*/fd/*", "/proc/self/mountinfo", "/proc/cmdline"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			s.File(path)
		}
	}
	mounts, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return nil, err
	}
	roots := append([]string{os.Getenv("HOME")}, usualFolders...)
	for line := range strings.Lines(string(mounts)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[1] != "/" {
			roots = append(roots, fields[1])
		}
	}
	slices.Sort(roots)
	covered := []string{"/proc", "/sys"}
	for _, root := range roots {
		if !slices.ContainsFunc(covered, func(above string) bool { return strings.HasPrefix(root+"/", above+"/") }) {
			covered = append(covered, root)
			s.Tree(root)
		}
	}
	return s.Finds, nil
}
