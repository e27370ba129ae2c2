package policy

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/openshell/openshell/policy/internal/document"
)

// The format's limits on the file policy.
const (
	maxFilePaths     = 256
	maxFilePathBytes = 4096
)

// Default returns the policy of a sandbox that was given none. It has no network rules.
func Default() *Policy {
	return &Policy{
		Version: 1,
		Filesystem: &Filesystem{
			IncludeWorkdir: true,
			ReadOnly:       []string{"/bin", "/usr", "/lib", "/proc", "/dev/urandom", "/etc", "/var/log"},
			ReadWrite:      []string{"/tmp", "/dev/null"},
		},
		Landlock: &Landlock{Compatibility: BestEffort},
	}
}

// Files returns the file policy that applies: p's own, or the default's if the section is absent.
func (p *Policy) Files() Filesystem {
	return document.Copy(*cmp.Or(p.Filesystem, Default().Filesystem))
}

// WithStartupDefaults returns a copy whose absent start-up sections are the default
// policy's. Process stays nil if it was, since the default leaves it to the driver.
func (p *Policy) WithStartupDefaults() *Policy { return p.inherit(Default()) }

func (p *Policy) inherit(from *Policy) *Policy {
	c := *p
	c.Filesystem = cmp.Or(p.Filesystem, from.Filesystem)
	c.Landlock = cmp.Or(p.Landlock, from.Landlock)
	c.Process = cmp.Or(p.Process, from.Process)
	return c.Clone()
}

// BaselinePaths returns what a networked program needs and [Policy.Files] does not
// list already. It is empty without network rules. The caller adds, at start, those
// that exist; a missing one is no fault in either Landlock mode.
func (p *Policy) BaselinePaths() Filesystem {
	if len(p.Rules) == 0 {
		return Filesystem{}
	}
	files := p.Files()
	listed := slices.Concat(files.ReadOnly, files.ReadWrite)
	return Filesystem{
		ReadOnly:  pathsNotIn(listed, []string{"/usr", "/lib", "/etc", "/app", "/var/log", "/proc", "/dev/urandom"}),
		ReadWrite: pathsNotIn(listed, []string{"/tmp", "/dev/null"}),
	}
}

func pathsNotIn(listed, paths []string) (missing []string) {
	for _, p := range paths {
		if !slices.ContainsFunc(listed, func(l string) bool { return path.Clean(l) == path.Clean(p) }) {
			missing = append(missing, p)
		}
	}
	return missing
}

// Succeed returns what next means for a sandbox that has started under current, with
// warnings. Start-up sections that next omits stay as they are. Those sections cannot
// change, except that paths can be added for the next start. The error is an [*InvalidError].
func Succeed(current, next *Policy) (*Policy, []string, error) {
	if err := next.Validate(); err != nil {
		return nil, nil, err
	}
	result := next.inherit(current)
	r := &report{}
	refuse := func(at *document.Path, was, now string) {
		if was != now {
			r.fail(at, "cannot change from %s to %s once the sandbox has started; restore it, leave the section out, or create a new sandbox", was, now)
		}
	}
	was, now, files := current.Files(), result.Files(), root.Key("filesystem_policy")
	refuse(files.Key("include_workdir"), strconv.FormatBool(was.IncludeWorkdir), strconv.FormatBool(now.IncludeWorkdir))
	var warnings []string
	for _, list := range []struct {
		at       *document.Path
		was, now []string
	}{
		{files.Key("read_only"), was.ReadOnly, now.ReadOnly},
		{files.Key("read_write"), was.ReadWrite, now.ReadWrite},
	} {
		if removed := pathsNotIn(list.now, list.was); len(removed) > 0 {
			refuse(list.at, quoteList(list.was), quoteList(list.now)+", which drops "+quoteList(removed)+",")
		}
		if added := pathsNotIn(list.was, list.now); len(added) > 0 {
			warnings = append(warnings, fmt.Sprintf("%s: the added paths %s apply from the next start; stop and start the sandbox to use them", list.at, quoteList(added)))
		}
	}
	refuse(root.Key("landlock").Key("compatibility"), current.compatibility(), result.compatibility())
	before, after := cmp.Or(current.Process, &Process{}), cmp.Or(result.Process, &Process{})
	refuse(root.Key("process").Key("run_as_user"), cmp.Or(before.RunAsUser, "unset"), cmp.Or(after.RunAsUser, "unset"))
	refuse(root.Key("process").Key("run_as_group"), cmp.Or(before.RunAsGroup, "unset"), cmp.Or(after.RunAsGroup, "unset"))
	if err := r.err(); err != nil {
		return nil, nil, err
	}
	return result, warnings, nil
}

func (p *Policy) compatibility() string {
	return string(cmp.Or(cmp.Or(p.Landlock, &Landlock{}).Compatibility, BestEffort))
}

func quoteList(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = quote(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

func (r *report) checkStartup(p *Policy) {
	if files := p.Filesystem; files != nil {
		at := root.Key("filesystem_policy")
		if count := len(files.ReadOnly) + len(files.ReadWrite); count > maxFilePaths {
			r.fail(at, "lists %d paths and the limit is %d; list their parent folders", count, maxFilePaths)
		} else {
			r.checkFilePaths(at.Key("read_only"), files.ReadOnly, false)
			r.checkFilePaths(at.Key("read_write"), files.ReadWrite, true)
		}
	}
	if p.Landlock != nil {
		checkChoice(r, root.Key("landlock").Key("compatibility"), p.Landlock.Compatibility, BestEffort, HardRequirement)
	}
	if p.Process != nil {
		r.checkIdentity(root.Key("process").Key("run_as_user"), p.Process.RunAsUser)
		r.checkIdentity(root.Key("process").Key("run_as_group"), p.Process.RunAsGroup)
	}
}

func (r *report) checkFilePaths(list *document.Path, paths []string, writable bool) {
	for i, p := range paths {
		switch at := list.Index(i); {
		case !strings.HasPrefix(p, "/"):
			r.fail(at, `%s is not absolute; start it with "/" (~ and variables are not expanded)`, quote(p))
		case len(p) > maxFilePathBytes:
			r.fail(at, "%s is longer than %d bytes; list a parent folder", quote(p), maxFilePathBytes)
		case hasControl(p):
			r.fail(at, "%s holds a control character; remove it", quote(p))
		case slices.Contains(strings.Split(p, "/"), ".."):
			r.fail(at, `%s has a ".." component; write the path that it leads to`, quote(p))
		case writable && path.Clean(p) == "/":
			r.fail(at, "%s would make everything writable; list the folders that need it", quote(p))
		}
	}
}

func (r *report) checkIdentity(at *document.Path, name string) {
	if name == "" && r.tree != nil && r.tree.Has(at) {
		r.warn(at, "is empty, which leaves the choice to the driver; remove it, or use sandbox or a decimal id")
	}
	id, err := strconv.ParseUint(name, 10, 32)
	if name != "" && name != "sandbox" && (err != nil || name[0] == '0' || id == math.MaxUint32) {
		r.fail(at, "%s is not allowed; use sandbox, or a decimal id from 1 to 4294967294", quote(name))
	}
}
