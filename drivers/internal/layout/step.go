package layout

// Paths inside every sandbox.
const (
	Home        = "/sandbox"
	RuntimePath = "/.openshell/bin/openshell-sandbox"
	RunDir      = "/run/openshell"
)

// Reserved are the folders that no mount may cover or lie in.
var Reserved = []string{"/proc", "/dev", "/.openshell", RunDir}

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
