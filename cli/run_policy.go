package cli

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/openshell/openshell/policy"
)

const imagePolicyPath = "/etc/openshell/policy.yaml"

// What ordinary programs need beyond the default policy's files. The folders come from
// the host, which may lack one; the rest is the sandbox's own.
var (
	everydayFolders   = []string{"/opt", "/sbin", "/lib64"}
	everydayReadWrite = []string{"/dev/zero", "/dev/full", "/dev/random", "/dev/tty", "/dev/pts", "/dev/ptmx", "/dev/shm", "/var/tmp"}
)

func (a *app) runPolicy(file string, document []byte, allow []string) (rules *policy.Policy, err error) {
	rules = &policy.Policy{Version: 1}
	if file != "" {
		if rules, err = a.parsePolicy(file, document); err != nil {
			return nil, err
		}
	}
	if rules, err = rules.WithAllowed(allow); err != nil {
		return nil, usageError{suggestHostPort(err, allow)}
	}
	return rules, nil
}

// completePolicy fills in what the caller has left open, now that it is known where the command runs.
func (a *app) completePolicy(rules *policy.Policy, f *runFlags, at placement) (_ *policy.Policy, err error) {
	if at.image != nil && at.image.Policy != nil && f.policyFile == "" {
		if rules, err = a.runPolicy("the image's "+imagePolicyPath, at.image.GetPolicy(), f.allow); err != nil {
			return nil, err
		}
		a.say("openshell: using the image's own policy, %s; --policy takes its place", imagePolicyPath)
	}
	// What follows suits only this machine, and every run adds it anew.
	f.learning.start = rules.Clone()
	if rules.Filesystem == nil {
		files := rules.Files()
		files.ReadOnly = slices.DeleteFunc(slices.Concat(files.ReadOnly, everydayFolders), func(path string) bool {
			_, err := os.Stat(path)
			return err != nil
		})
		files.ReadWrite = slices.Concat(files.ReadWrite, everydayReadWrite)
		if at.image != nil {
			// An image keeps its programs anywhere, and holds nothing of the host.
			files.ReadOnly = []string{"/"}
		}
		rules.Filesystem = &files
	}
	// The command is to write the caller's folder, which under a rootful engine only their own ids can.
	imageUser, _, _ := strings.Cut(at.image.GetUser(), ":")
	if at.hasOwnIDs() && os.Geteuid() != 0 && rules.Process == nil && slices.Contains([]string{"", "0", "root"}, imageUser) {
		rules.Process = &policy.Process{RunAsUser: strconv.Itoa(os.Geteuid())}
		if gid := os.Getegid(); gid != 0 {
			rules.Process.RunAsGroup = strconv.Itoa(gid)
		}
	}
	return rules, nil
}

// hasOwnIDs reports whether the workload's ids are the same on the host as inside.
func (at placement) hasOwnIDs() bool { return at.driver != nil && !at.driver.GetMapsOwner() }

// actsAsCaller reports whether the workload is known to be able to use the caller's private folders.
func (at placement) actsAsCaller(rules *policy.Policy) bool {
	imageUser, _, _ := strings.Cut(at.image.GetUser(), ":")
	user := cmp.Or(cmp.Or(rules.Process, &policy.Process{}).RunAsUser, imageUser)
	return !at.hasOwnIDs() || os.Geteuid() != 0 && user == strconv.Itoa(os.Geteuid())
}
