package check

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/openshell/openshell/policy"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
)

// compareProcess returns an excess, or else why the identities cannot be ranked. Both are empty if they are equal.
func compareProcess(candidate, boundary policy.Process) (excess *proverv1.Counterexample, open string) {
	for _, s := range []*proverv1.Counterexample_Setting{
		{Field: "run_as_user", Candidate: candidate.RunAsUser, Boundary: boundary.RunAsUser},
		{Field: "run_as_group", Candidate: candidate.RunAsGroup, Boundary: boundary.RunAsGroup},
	} {
		switch s.Candidate, s.Boundary = cmp.Or(s.Candidate, "unset"), cmp.Or(s.Boundary, "unset"); s.Candidate {
		case s.Boundary:
		case root:
			return &proverv1.Counterexample{Domain: &proverv1.Counterexample_Process{Process: s}}, ""
		default:
			open = cmp.Or(open, fmt.Sprintf("process.%s is %s in the candidate and %s in the boundary, and which of them can do more depends on the image; make them equal",
				s.Field, s.Candidate, s.Boundary))
		}
	}
	return nil, open
}

func compareLandlock(candidate, boundary *policy.Policy) *proverv1.Counterexample {
	hard := func(p *policy.Policy) bool {
		return p.Landlock != nil && p.Landlock.Compatibility == policy.HardRequirement
	}
	if hard(candidate) || !hard(boundary) {
		return nil
	}
	return &proverv1.Counterexample{Domain: &proverv1.Counterexample_Landlock{Landlock: &proverv1.Counterexample_Setting{
		Field: "compatibility", Boundary: string(policy.HardRequirement), Candidate: string(policy.BestEffort),
	}}}
}

// effectiveFiles adds the paths that a network rule brings with it.
func effectiveFiles(p *policy.Policy) policy.Filesystem {
	files, baseline := p.Files(), p.BaselinePaths()
	files.ReadOnly, files.ReadWrite = append(files.ReadOnly, baseline.ReadOnly...), append(files.ReadWrite, baseline.ReadWrite...)
	return files
}

// usualWorkdir makes a poor counterexample to a boundary that includes the working directory.
const usualWorkdir = "/sandbox"

// neverWorkdirs are the root and the kernel's own trees. Ruling them out can fail a candidate, and never pass one.
var neverWorkdirs = []string{"/", "/dev", "/proc", "/sys"}

type fileComparison struct {
	excess *proverv1.Counterexample
	// open says how the answer depends on the working directory, if it does.
	open        string
	assumptions []string
}

func compareFiles(candidate policy.Filesystem, boundaryPolicy *policy.Policy) (c fileComparison) {
	boundary := effectiveFiles(boundaryPolicy)
	var outside []*proverv1.Counterexample_File
	for _, access := range []struct {
		name           string
		paths, granted []string
	}{
		{"write", candidate.ReadWrite, boundary.ReadWrite},
		{"read", candidate.ReadOnly, slices.Concat(boundary.ReadOnly, boundary.ReadWrite)},
	} {
		for _, p := range access.paths {
			switch p = path.Clean(p); widestHolder(access.granted, p) {
			case "":
				outside = append(outside, &proverv1.Counterexample_File{Access: access.name, Path: p})
			case p, "/":
			default:
				c.assumptions = append(c.assumptions, fmt.Sprintf("no symlink leads %s out of %s", p, widestHolder(access.granted, p)))
			}
		}
	}
	switch folder := commonFolder(outside); {
	case len(outside) > 0 && (!boundary.IncludeWorkdir || slices.Contains(neverWorkdirs, folder)):
		shown := slices.IndexFunc(outside, func(f *proverv1.Counterexample_File) bool {
			return !boundary.IncludeWorkdir || widestHolder([]string{usualWorkdir}, f.GetPath()) == ""
		})
		c.excess = &proverv1.Counterexample{Domain: &proverv1.Counterexample_Filesystem{Filesystem: outside[shown]}}
	case len(outside) > 0:
		c.open = fmt.Sprintf("the candidate can %s %s, which the boundary allows only if its working directory holds that; "+
			"in the boundary, list the path or set filesystem_policy.include_workdir: false", outside[0].GetAccess(), outside[0].GetPath())
	case candidate.IncludeWorkdir && !boundary.IncludeWorkdir:
		c.open = "the candidate can write to its working directory, wherever that is; " +
			"set filesystem_policy.include_workdir: false and list the folder, or set it to true in the boundary"
	}
	c.assumptions = slices.Compact(slices.Sorted(slices.Values(c.assumptions)))
	return c
}

// widestHolder returns p if it is granted itself, or else the widest granted folder above it, or else "".
func widestHolder(granted []string, p string) (holder string) {
	for _, folder := range granted {
		if folder = path.Clean(folder); folder == p {
			return p
		}
		if (folder == "/" || strings.HasPrefix(p, folder+"/")) && (holder == "" || len(folder) < len(holder)) {
			holder = folder
		}
	}
	return holder
}

// commonFolder returns the narrowest folder that holds all the paths, which are clean.
func commonFolder(files []*proverv1.Counterexample_File) (folder string) {
	for _, f := range files {
		for folder = cmp.Or(folder, f.GetPath()); widestHolder([]string{folder}, f.GetPath()) == ""; {
			folder = path.Dir(folder)
		}
	}
	return folder
}
