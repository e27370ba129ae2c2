// Package image holds what every driver needs to get at an image: a reference and the
// user's login for it, or a file that holds one. It runs nothing and stores nothing;
// package cache keeps images unpacked for the drivers that have no engine to do so.
//
// An error's text names the cause and the remedy, and [Code] gives its status.
package image

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"google.golang.org/grpc/codes"
)

const (
	// PolicyPath is where an image may keep the policy for its sandboxes.
	PolicyPath = "/etc/openshell/policy.yaml"
	// MaxPolicyBytes is as large as that file may be.
	MaxPolicyBytes = 4 << 20
	// MaxUnpackedBytes is as large as an image may be once it is decompressed.
	MaxUnpackedBytes = 32 << 30

	maxReference = 512
)

// IsFile reports whether a source names a file, and not an image in a registry.
func IsFile(source string) bool { return filepath.IsAbs(source) }

// ParseReference fills in the default registry and tag as Docker does.
func ParseReference(text string) (name.Reference, error) {
	// The text is not repeated here, since what stands before the @ may be a password.
	if before, after, _ := strings.Cut(text, "@"); strings.Contains(after, "/") || strings.Contains(before, "://") {
		return nil, Errorf(codes.InvalidArgument, "an image reference holds no scheme and no login; give [HOST/]NAME[:TAG], and run `docker login HOST` if the registry needs it")
	}
	ref, err := name.ParseReference(text)
	if err != nil || len(text) > maxReference || strings.HasPrefix(text, ".") || IsFile(text) {
		return nil, Errorf(codes.InvalidArgument, "%.200q is not an image reference; give [HOST/]NAME[:TAG][@sha256:DIGEST] with the name in lower case, or the path of a tar file", text)
	}
	return ref, nil
}

// Platform is what this machine runs.
func Platform() v1.Platform { return v1.Platform{OS: "linux", Architecture: runtime.GOARCH} }

// CheckPlatform refuses an image that says it is for another machine.
func CheckPlatform(config *v1.ConfigFile) error {
	if ours := Platform(); config.OS != "" && config.OS != ours.OS || config.Architecture != "" && config.Architecture != ours.Architecture {
		return Errorf(codes.FailedPrecondition, "the image is for %.32s/%.32s, and this machine is %s; build it with `--platform %[3]s`", config.OS, config.Architecture, ours)
	}
	return nil
}

type codedError struct {
	error
	code codes.Code
}

func (e codedError) Unwrap() error { return e.error }

// Errorf is [fmt.Errorf] for an error that has a [Code].
func Errorf(code codes.Code, format string, args ...any) error {
	return codedError{fmt.Errorf(format, args...), code}
}

// Code is the status with which PrepareImage reports an error.
func Code(err error) codes.Code {
	if coded, ok := errors.AsType[codedError](err); ok {
		return coded.code
	}
	if errors.Is(err, context.Canceled) {
		return codes.Canceled
	}
	return codes.FailedPrecondition
}
