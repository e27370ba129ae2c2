package audit

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/audit/internal/chain"
	"github.com/openshell/openshell/internal/sqlstore"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const maxCheckpoints = 1000

// A verification walks the trail from its start.
type verification struct {
	*auditv1.Verification
	*Service
	before *chain.Row
	// checkpoints are those still ahead, in order.
	checkpoints []chain.Checkpoint
}

// VerifyTrail checks every row that there was when it began, and stops at the first break.
func (s *Service) VerifyTrail(ctx context.Context, request *auditv1.VerifyTrailRequest) (*auditv1.Verification, error) {
	if len(request.GetCheckpoints()) > maxCheckpoints {
		return nil, status.Errorf(codes.InvalidArgument, "too many checkpoints; give the latest %d at most", maxCheckpoints)
	}
	v := &verification{Verification: &auditv1.Verification{}, Service: s, before: &chain.Row{}}
	for _, token := range request.GetCheckpoints() {
		c, err := chain.ParseToken(token)
		if err != nil {
			return nil, status.Errorf(codes.InvalidArgument, "the checkpoint %.40q cannot be used: %v; take it again from where it is kept", token, err)
		}
		if !c.Signer.Equal(s.key.Public()) {
			v.FirstBreak = &auditv1.Break{Position: c.Position, Kind: chain.Disowned,
				Message: fmt.Sprintf("the checkpoint at record %d was signed with another key; it is of another trail, or this one was made anew", c.Position)}
			return v.Verification, nil
		}
		v.checkpoints = append(v.checkpoints, c)
	}
	slices.SortFunc(v.checkpoints, func(a, b chain.Checkpoint) int { return cmp.Compare(a.Position, b.Position) })
	end, err := s.end(ctx)
	for more := true; more && err == nil && v.GetFirstBreak() == nil && v.before.Last < end; {
		err = s.db.Read(ctx, func(tx *sqlstore.Tx) (err error) {
			more, err = v.page(tx)
			return err
		})
	}
	if n := len(v.checkpoints); n > 0 && v.GetFirstBreak() == nil && v.checkpoints[n-1].Position > v.before.Last {
		v.FirstBreak = chain.Broken(v.before.Last+1, chain.Missing, "is missing: the trail ends before it, and a checkpoint shows that it once reached record %d", v.checkpoints[n-1].Position)
	}
	return v.Verification, storeFailure(ctx, err)
}

func (v *verification) page(tx *sqlstore.Tx) (more bool, err error) {
	for size := 0; size < pageBytes && v.GetFirstBreak() == nil; size += stepCost {
		r, err := oneRow(tx, selectRows+`WHERE last_position > $1 ORDER BY last_position LIMIT 1`, v.before.Last)
		if err != nil || r.Last == 0 {
			return false, err
		}
		before := v.before
		// Between two pages, retention may have joined what is checked with what is not.
		if size == 0 && r.IsTrimmed() && r.First <= before.Last {
			before = &chain.Row{Last: r.First - 1, Hash: r.Previous}
		}
		if v.FirstBreak = r.Check(before, v.key); v.GetFirstBreak() == nil {
			if v.FirstBreak, err = checkIndex(tx, r); err != nil {
				return false, err
			}
		}
		if v.FirstBreak = cmp.Or(v.GetFirstBreak(), v.checkCheckpoints(r)); v.GetFirstBreak() != nil {
			break
		}
		if r.IsTrimmed() {
			v.Trimmed += r.Last - v.before.Last
		} else {
			v.Verified += r.Last - v.before.Last
		}
		v.before, size = r, size+len(r.Body)
	}
	return true, nil
}

// checkIndex finds a row that is intact, but that searches would not find.
func checkIndex(tx *sqlstore.Tx, r *chain.Row) (*auditv1.Break, error) {
	for _, args := range termRows(r) {
		var found int
		if err := tx.Row(`SELECT COUNT(*) FROM terms WHERE term = $1 AND last_position = $2`, args...).Scan(&found); err != nil {
			return nil, err
		} else if found == 0 {
			return chain.Broken(r.First, chain.Missing, "is missing from the index, which hides it from queries"), nil
		}
	}
	return nil, nil
}

func (v *verification) checkCheckpoints(r *chain.Row) *auditv1.Break {
	for ; len(v.checkpoints) > 0 && v.checkpoints[0].Position <= r.Last; v.checkpoints = v.checkpoints[1:] {
		switch c := v.checkpoints[0]; {
		case c.Position == 0, c.Position == r.Last && bytes.Equal(c.Hash, r.Hash):
			v.CheckpointsMatched++
		case c.Position < r.Last && r.IsTrimmed():
			v.CheckpointsTrimmed++
		default:
			return chain.Broken(c.Position, chain.Changed, "or one before it is not what a checkpoint saw; the trail was cut short and has grown again")
		}
	}
	return nil
}
