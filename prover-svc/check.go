package prover

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/openshell/openshell/policy"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
	"github.com/openshell/openshell/prover-svc/internal/check"
)

// CheckFiles says whether the boundary allows everything that the candidate, with the
// profiles' rules added, allows. All are names of files. The end of ctx stops it.
func CheckFiles(ctx context.Context, candidate, boundary string, profiles []string) *proverv1.BoundaryReport {
	if err := check.ProfilesFit(len(profiles)); err != nil {
		return check.InvalidInput(err)
	}
	var documents []check.Document
	for _, name := range slices.Concat([]string{candidate, boundary}, profiles) {
		text, err := readFile(name)
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = fmt.Errorf("%w; check its name and permissions", pathErr.Err)
		}
		if err != nil {
			return check.InvalidInput(fmt.Errorf("cannot read %s: %w", name, err))
		}
		documents = append(documents, check.Document{Name: name, Text: text})
	}
	return check.BoundaryOf(ctx, documents[0], documents[1], documents[2:])
}

// readFile reads one byte more than a document may have, so that the parser can say that it is too large.
func readFile(name string) ([]byte, error) {
	// Without O_NONBLOCK, opening a pipe would wait for its writer, past any time-out.
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file; save the document to one")
	}
	return io.ReadAll(io.LimitReader(file, policy.MaxDocumentBytes+1))
}
