package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/openshell/openshell/cli/internal/rulefile"
	"github.com/openshell/openshell/policy"
)

// readDocument stops one byte past the largest policy, which a parser then refuses.
func readDocument(kind, path string) ([]byte, error) {
	file, err := os.Open(path)
	var data []byte
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, policy.MaxDocumentBytes+1))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot read the %s file %s: %w", kind, path, failure.Err)
	}
	return data, err
}

// loadPolicy parses a file here, so that errors and warnings carry its name and lines.
func (a *app) loadPolicy(path string) (*policy.Policy, error) {
	data, err := readDocument("policy", path)
	if err != nil {
		return nil, err
	}
	return a.parsePolicy(path, data)
}

func (a *app) parsePolicy(path string, data []byte) (*policy.Policy, error) {
	parsed, warnings, err := policy.Parse(path, data)
	for _, warning := range warnings {
		a.warn(warning.String())
	}
	return parsed, err
}

// policyText returns a file's policy in the form that the gateway is sent.
func (a *app) policyText(path string) (string, error) {
	parsed, err := a.loadPolicy(path)
	if err != nil {
		return "", err
	}
	return string(parsed.YAML()), nil
}

// keepPolicy returns a function that warns if someone else has changed the file. A read-only
// mount does not survive its file being replaced on the host, as editors and git do.
func (a *app) keepPolicy(f *launchFlags, data []byte) (warnIfChanged func()) {
	f.keptPolicy = rulefile.Keep(f.policyFile, data)
	return func() {
		if f.keptPolicy != nil && f.keptPolicy.Changed() {
			a.warn(f.policyFile + " changed during the run, which kept the policy that it began with. " +
				"Once that file is replaced from outside, the command can write to it too: read it before you use it again")
		}
	}
}
