package boundary

import (
	"path"
	"slices"
	"strings"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// systemFolders are no working directory, nor in one, whatever an image says.
var systemFolders = []string{"/bin", "/dev", "/etc", "/lib", "/proc", "/sys", "/usr"}

// Ceiling is a boundary as it applies to one sandbox.
type Ceiling struct {
	store.Boundary
	policy *policy.Policy
}

// CeilingFor says which folders the boundary's include_workdir stands for: the sandbox's home, and
// its working directory if that is a mount or its image's own. Any other is its creator's
// free choice, and must be listed. The home is the driver's if the sandbox names none.
func CeilingFor(stored store.Boundary, sandbox *store.Sandbox, home string) (Ceiling, error) {
	parsed, _, err := policy.Parse("boundary", []byte(stored.Policy))
	if err != nil {
		return Ceiling{}, fault.BoundaryUndecided.New("%s is no longer valid; replace it with `openshell boundary set`: %v", Name(stored.Workspace), err)
	}
	files := parsed.Files()
	if files.IncludeWorkdir {
		for _, folder := range []string{home, grantedWorkdir(sandbox, files.ReadOnly)} {
			if folder != "" && !slices.Contains(files.ReadWrite, folder) {
				files.ReadWrite = append(files.ReadWrite, folder)
			}
		}
	}
	files.IncludeWorkdir, parsed.Filesystem = false, &files
	return Ceiling{stored, parsed}, nil
}

func grantedWorkdir(sandbox *store.Sandbox, readOnly []string) string {
	spec := sandbox.Resource.GetSpec()
	if workdir := spec.GetWorkdir(); workdir != "" {
		// `run` mounts a project, and may start in a folder below its top.
		mounts := spec.GetMounts()
		if i := slices.IndexFunc(mounts, func(m *gatewayv1.Mount) bool { return m.GetWritable() && holds(m.GetPath(), workdir) }); i >= 0 {
			return mounts[i].GetPath()
		}
		return ""
	}
	workdir := sandbox.Status().GetImage().GetWorkdir()
	overlaps := func(p string) bool { return holds(p, workdir) || holds(workdir, p) }
	if workdir == "" || slices.ContainsFunc(slices.Concat(readOnly, systemFolders), overlaps) {
		return ""
	}
	return workdir
}

func holds(folder, p string) bool {
	folder, p = path.Clean(folder), path.Clean(p)
	return folder == p || folder == "/" || strings.HasPrefix(p, folder+"/")
}

// Allowance is what the ceiling lets the sandbox do.
func (c Ceiling) Allowance() store.Allowance { return store.Allowance{Policy: string(c.policy.YAML())} }

// FolderAround returns the widest folder by virtue of which the ceiling allows a path, or "" if it allows the path wherever that leads.
func (c Ceiling) FolderAround(p string, writable bool) (around string) {
	files, baseline := c.policy.Files(), c.policy.BaselinePaths()
	granted := slices.Concat(files.ReadWrite, baseline.ReadWrite)
	if !writable {
		granted = slices.Concat(granted, files.ReadOnly, baseline.ReadOnly)
	}
	for _, folder := range granted {
		switch folder = path.Clean(folder); {
		case folder == p || folder == "/":
			return ""
		case holds(folder, p) && (around == "" || len(folder) < len(around)):
			around = folder
		}
	}
	return around
}

// Name is how messages call the boundary of a workspace, or of [store.AllWorkspaces].
func Name(workspace string) string {
	if workspace == store.AllWorkspaces {
		return "the gateway's boundary"
	}
	return "the boundary of workspace " + workspace
}
