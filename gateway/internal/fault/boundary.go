package fault

import "google.golang.org/grpc/codes"

// The kinds of error by which a boundary refuses a change.
var (
	OutsideBoundary = Kind{codes.FailedPrecondition, "OUTSIDE_BOUNDARY"}
	// BoundaryUndecided is for a change that was proved neither within nor outside.
	BoundaryUndecided = Kind{codes.FailedPrecondition, "BOUNDARY_UNDECIDED"}
)

// IsAboutBoundary reports whether err is of either kind.
func IsAboutBoundary(err error) bool { return OutsideBoundary.Is(err) || BoundaryUndecided.Is(err) }
