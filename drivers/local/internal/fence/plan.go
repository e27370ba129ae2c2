// Package fence builds a sandbox from inside its new namespaces, gives up every
// privilege and becomes the runtime. The driver works out a [Plan]; [Enter] follows it.
package fence

// Paths inside every sandbox.
const (
	Home        = "/sandbox"
	RuntimePath = "/.openshell/bin/openshell-sandbox"
	runDir      = "/run/openshell"
)

// Reserved are the folders that no mount may cover or lie in.
var Reserved = []string{"/proc", "/dev", "/.openshell", runDir}

// The stage's descriptors. 3, 4 and 5 are the runtime's, and pass through untouched.
const (
	// PlanFD holds the Plan as JSON. The driver sends it only once the process is on
	// record, so a stage whose driver died reads nothing and exits.
	PlanFD = 6 + iota
	// ReportFD gets Built, or the cause of a failure, or one after the other.
	ReportFD
	// ProgramFD is the stage's own program, whose path its user may be unable to walk.
	ProgramFD
	// FirstExtraFD is the first of those that a Plan refers to.
	FirstExtraFD
)

// Built is reported just before the runtime is executed.
const Built = "\x00"

// Plan describes one sandbox.
type Plan struct {
	Hostname string
	UID, GID int
	// Links are the system folders that are symlinks on the host.
	Links map[string]string
	Steps []Step
	// CgroupFDs are the tasks files of the cgroup v1 groups to join.
	CgroupFDs   []int
	RefuseSetid bool
	// MaxProcesses and MemoryBytes are the workload's limits, or zero.
	MaxProcesses, MemoryBytes int64
}

// Op is what a Step does at its Path.
type Op string

const (
	// Bind shows Source.
	Bind Op = "mount"
	// Pin mounts the path on itself, so that it cannot be renamed or removed.
	Pin Op = "pin"
	// Seal makes the path and all below it read-only.
	Seal Op = "protect"
	// Cover hides the path behind something empty and read-only.
	Cover Op = "hide"
	// Link makes a symlink to Source.
	Link Op = "link"
)

// Step changes the new root. No symlink on the way to Path or Source is followed.
type Step struct {
	Op   Op
	Path string
	// Create allows what is missing of Path to be made: it lies in a folder of ours.
	Create   bool   `json:",omitempty"`
	Source   string `json:",omitempty"`
	Writable bool   `json:",omitempty"`
	// TreeFD, if set, is Source as the driver has already opened it.
	TreeFD int    `json:",omitempty"`
	Origin Origin `json:"-"`
}

// Origin tells a driver that runs as root how to open a Bind's Source.
type Origin int

const (
	// System is open to everyone, and never id-mapped.
	System Origin = iota
	// Private already belongs to the workload's host id.
	Private
	// Program is one of ours.
	Program
	// Project is a user's, and is id-mapped.
	Project
	// SystemAlias is a user's mount of a system folder, and is not id-mapped.
	SystemAlias
)
