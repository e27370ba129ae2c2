// Package contract holds the rules of the driver contract that are the same for every driver.
package contract

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/internal/spool"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

const (
	// MaxMessage keeps an explanation readable in a listing, and within gRPC's trailers.
	MaxMessage = 2048
	// maxLabel is the longest hostname. A uid, which names a folder, gets the same.
	maxLabel = 64
)

var label = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// CheckUID refuses a uid that could not name a folder or a container.
func CheckUID(uid string) error { return checkLabel("uid", uid) }

// CheckName refuses a name that could not be a hostname.
func CheckName(name string) error { return checkLabel("name", name) }

func checkLabel(field, value string) error {
	if len(value) > maxLabel || !label.MatchString(value) {
		return fmt.Errorf("the sandbox %s %.80q cannot be used; give 1 to %d letters, digits, dots, dashes and underscores, starting with a letter or digit", field, value, maxLabel)
	}
	return nil
}

// CheckStart returns a status for a request that lacks a part.
func CheckStart(req *driverv1.StartSandboxRequest) error {
	if req.GetGeneration() <= 0 || req.GetRuntime() == nil || req.GetSupervisor() == nil {
		return Refuse(codes.InvalidArgument, errors.New("a start needs a positive generation and both bootstraps"))
	}
	return nil
}

// IsDue reports whether a generation is to be started. A repeat of the latest is not, and is no error.
func IsDue(generation, latest int64, deleting bool) (bool, error) {
	switch {
	case deleting:
		return false, status.Error(codes.FailedPrecondition, "this sandbox is partly deleted; delete it again")
	case generation < latest:
		return false, status.Errorf(codes.FailedPrecondition, "generation %d is over: generation %d has been started", generation, latest)
	}
	return generation > latest, nil
}

// SendSpool answers DrainSandbox from a supervisor's spool.
func SendSpool(folder string, stream grpc.ServerStreamingServer[driverv1.DrainSandboxResponse]) error {
	if err := spool.Each(folder, func(events []*auditv1.Event) error {
		return stream.Send(&driverv1.DrainSandboxResponse{Events: events})
	}); err != nil {
		return Refuse(codes.Internal, err)
	}
	return nil
}

// Refuse escapes the cause, since a path in it may be of a workload's choosing.
func Refuse(code codes.Code, cause error) error {
	return status.Error(code, Printable(cause.Error()))
}

// Printable makes one bounded line of a text.
func Printable(text string) string {
	return safetext.Clip(safetext.Line(strings.ReplaceAll(text, "\n", "; ")), MaxMessage)
}
