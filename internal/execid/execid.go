// Package execid checks the ids that clients give their commands. The gateway and the runtime both do.
package execid

import (
	"fmt"

	"github.com/openshell/openshell/internal/lazyregexp"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
)

var form = lazyregexp.New(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// Check accepts ids that are safe to print and to type.
func Check(id string) error {
	if !form.MatchString(id) {
		return fmt.Errorf("%.80q is not a valid id; use 1 to 64 letters, digits, dots, dashes and underscores, and begin with a letter or digit", id)
	}
	return nil
}

// CheckClaim checks the command's id, and the holder's if there is one.
func CheckClaim(claim *processv1.Claim) error {
	if holder := claim.GetHolder(); holder != "" {
		if err := Check(holder); err != nil {
			return fmt.Errorf("holder: %w", err)
		}
	}
	return Check(claim.GetId())
}
