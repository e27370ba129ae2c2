package confine

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
)

const (
	// PrivateDir is closed to the workload under any policy.
	PrivateDir = "/.openshell"
	// maxRules bounds the descriptors kept. A policy lists at most 256 paths, and mounts add some.
	maxRules = 1024
)

// Files holds a workload's file rules. Their paths are resolved once, so a symlink
// planted by one command cannot redirect a rule for the next, and none that an earlier
// run could have left is followed.
type Files struct {
	baseline *os.File
	handled  uint64
	grants   []grant
	// devTTY is empty if the image has no /dev/tty.
	devTTY []grant
}

// PinFiles resolves the rules and reports which of them are in force.
func PinFiles(rules *runtimev1.FileRules) (*Files, *runtimev1.Confinement, error) {
	if n := len(rules.GetPaths()); n > maxRules {
		return nil, nil, fmt.Errorf("the file policy has %d paths; at most %d are supported", n, maxRules)
	}
	abi, err := LandlockABI()
	if err != nil {
		return nil, nil, err
	}
	f := &Files{handled: abi3Rights}
	if abi >= deviceIoctlABI {
		f.handled |= unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	}
	if f.baseline, err = baseline(); err != nil {
		return nil, nil, fmt.Errorf("cannot close %s to the workload: %w", PrivateDir, err)
	}
	trial, err := newRuleset(f.handled, nil)
	if err != nil {
		return nil, nil, err
	}
	defer trial.Close()

	report := &runtimev1.Confinement{LandlockAbi: uint32(abi)}
	var resolved []*resolvedRule
	for _, rule := range rules.GetPaths() {
		resolved = append(resolved, resolve(rule))
	}
	for _, rule := range resolved {
		switch err := f.pin(rule, resolved, trial); {
		case err == nil:
			report.Applied = append(report.Applied, rule.PathRule)
		case rule.GetOptional() && !errors.Is(err, errPlantable) && !errors.Is(err, errRedirected) && !errors.Is(err, errLeavesBoundary):
		case rules.GetHardRequirement() && !rule.GetOptional():
			return nil, nil, fmt.Errorf("cannot grant %q: %w; remove it from filesystem_policy, or change landlock.compatibility from hard_requirement to best_effort", rule.GetPath(), err)
		default:
			report.Skipped = append(report.Skipped, &runtimev1.SkippedPath{Path: rule.GetPath(), Reason: err.Error()})
		}
	}
	if tty, err := openPath("/dev/tty"); err == nil {
		f.devTTY = []grant{{fd: tty.fd, rights: f.handled & fileRights}}
	}
	return f, report, nil
}

// resolvedRule holds either a path or the reason why the rule has none.
type resolvedRule struct {
	*runtimev1.PathRule
	path   *pinned
	linked bool
	err    error
}

func resolve(rule *runtimev1.PathRule) *resolvedRule {
	r := &resolvedRule{PathRule: rule}
	if r.path, r.err = openPath(rule.GetPath()); r.err != nil {
		return r
	}
	switch {
	case within(r.path.realPath, PrivateDir):
		r.err = errors.New(PrivateDir + " is closed under any policy")
	case within(r.path.realPath, "/proc/1"):
		r.err = errors.New("it names the runtime's own process; grant /proc instead")
	default:
		r.linked, r.err = checkSymlinks(rule.GetPath(), r.path.realPath)
	}
	if r.err == nil {
		r.err = checkBeneath(r.path.realPath, rule.GetBeneath())
	}
	if r.err != nil {
		r.path.close()
	}
	return r
}

var errLeavesBoundary = errors.New("a boundary allows it only as a part of that folder")

// checkBeneath checks what the proof of a boundary took for granted: that no symlink leads a path out of the folders that it lies in by name.
func checkBeneath(realPath string, folders []string) error {
	for _, name := range folders {
		folder, err := openPath(name)
		if err != nil {
			return err
		}
		folder.close()
		if !within(realPath, folder.realPath) {
			return fmt.Errorf("a symlink leads it to %q, out of %q, and %w", realPath, name, errLeavesBoundary)
		}
	}
	return nil
}

// pin keeps a rule if the kernel accepts it into the trial ruleset.
func (f *Files) pin(rule *resolvedRule, all []*resolvedRule, trial *os.File) error {
	if rule.err != nil {
		return rule.err
	}
	g := rule.path.with(readRights)
	if rule.GetWritable() {
		g = rule.path.with(f.handled)
	}
	err := checkRedirect(rule, all)
	if err == nil {
		err = addRule(trial, g)
	}
	if err != nil {
		rule.path.close()
		return err
	}
	f.grants = append(f.grants, g)
	return nil
}

// Baseline returns the ruleset that closes the private folder. The caller must not close it.
func (f *Files) Baseline() *os.File { return f.baseline }

// Policy builds the ruleset for one command, which may also use its terminal, if not nil.
func (f *Files) Policy(terminal *os.File) (*os.File, error) {
	if terminal == nil {
		return newRuleset(f.handled, f.grants)
	}
	own := grant{fd: int(terminal.Fd()), rights: f.handled & fileRights}
	return newRuleset(f.handled, slices.Concat(f.grants, f.devTTY, []grant{own}))
}

// baseline grants everything in / but the private folder. Landlock has no rules that
// deny, so / itself cannot be granted, and not even its listing can be read.
func baseline() (*os.File, error) {
	root, err := openPath("/")
	if err != nil {
		return nil, err
	}
	defer root.close()
	private, err := openPath(PrivateDir)
	if err != nil {
		return nil, err
	}
	defer private.close()
	if !private.isFolder() || private.realPath != PrivateDir {
		return nil, errors.New("it is not a real folder")
	}
	entries, err := os.ReadDir("/")
	if err != nil {
		return nil, err
	}
	var grants []grant
	for _, entry := range entries {
		if entry.Type() == os.ModeSymlink {
			continue
		}
		child, err := openPath("/" + entry.Name())
		if err != nil {
			return nil, fmt.Errorf("/%s: %w", entry.Name(), err)
		}
		defer child.close()
		// Rules attach to inodes, so a second mount of either folder would open the first.
		if !child.sameFile(root) && !child.sameFile(private) {
			grants = append(grants, child.with(abi3Rights))
		}
	}
	return newRuleset(abi3Rights, grants)
}
