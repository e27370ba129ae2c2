package check

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/openshell/openshell/policy/pattern"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
	"github.com/openshell/openshell/prover-svc/internal/model"
	"github.com/openshell/openshell/prover-svc/internal/replay"
	"github.com/openshell/openshell/prover-svc/internal/z3"
)

func coverage() []string {
	return []string{
		"filesystem", "network_l4", "network_rest", "process", "landlock",
		"network_websocket", "network_graphql", "network_json_rpc", "network_mcp", "credentials",
	}
}

// Boundary says whether everything that one policy allows, another allows too.
func Boundary(ctx context.Context, request *proverv1.CheckBoundaryRequest) *proverv1.BoundaryReport {
	var profiles []Document
	for i, text := range request.GetProfiles() {
		profiles = append(profiles, Document{fmt.Sprintf("profile %d", i+1), []byte(text)})
	}
	approved := model.ApprovedHosts{Subject: request.GetCandidateApprovedHosts(), Reference: request.GetBoundaryApprovedHosts()}
	return checkBoundary(ctx, Document{"candidate", []byte(request.GetCandidate())}, Document{"boundary", []byte(request.GetBoundary())}, profiles, approved)
}

// BoundaryOf is [Boundary] for documents with names of their own.
func BoundaryOf(ctx context.Context, candidateFile, boundaryFile Document, profiles []Document) *proverv1.BoundaryReport {
	return checkBoundary(ctx, candidateFile, boundaryFile, profiles, model.ApprovedHosts{})
}

func checkBoundary(ctx context.Context, candidateFile, boundaryFile Document, profiles []Document, approved model.ApprovedHosts) *proverv1.BoundaryReport {
	// Starting Z3 takes longer than reading a small policy and checking it.
	var solver *z3.Solver
	var solverErr error
	var starting sync.WaitGroup
	starting.Go(func() {
		if solver, solverErr = z3.New(); solverErr == nil {
			solver.Warm()
		}
	})
	defer func() {
		if starting.Wait(); solver != nil {
			solver.Close()
		}
	}()

	candidate, candidateErr := readCandidate(candidateFile, profiles)
	boundary, boundaryErr := readPolicy(boundaryFile)
	if err := cmp.Or(candidateErr, boundaryErr); err != nil {
		return InvalidInput(err)
	}
	// Whatever those fields mean, they mean the same in equal policies.
	outside := cmp.Or(unmodelled(boundaryFile.Name, boundary.Policy), unmodelled(candidateFile.Name, candidate.Policy))
	if outside != nil && candidate.Hash() != boundary.Hash() {
		return unsupported(codeShape, outside.Error())
	}
	if starting.Wait(); solverErr != nil {
		return inconclusive(solverErr)
	}
	s := newSearch(solver, candidate.Policy, boundary.Policy)
	s.builder.Approved, s.judgeSubject.ApprovedHosts, s.judgeReference.ApprovedHosts = approved, approved.Subject, approved.Reference
	return compare(ctx, s, candidate, boundary)
}

// compare reports any excess before anything that is left open.
func compare(ctx context.Context, s *search, candidate, boundary input) *proverv1.BoundaryReport {
	process, processOpen := compareProcess(candidate.process, boundary.process)
	listed := compareFiles(candidate.Files(), boundary.Policy)
	if excess := cmp.Or(process, compareLandlock(candidate.Policy, boundary.Policy), listed.excess); excess != nil {
		return exceeds(excess)
	}
	// The paths that come with a network rule are checked last, since the rule itself says more.
	witness, err := s.networkExcess(ctx)
	files := compareFiles(effectiveFiles(candidate.Policy), boundary.Policy)
	switch {
	case witness != nil:
		return exceeds(&proverv1.Counterexample{Domain: &proverv1.Counterexample_Network{Network: witness}})
	case err != nil:
		return inconclusive(err)
	case files.excess != nil:
		return exceeds(files.excess)
	case files.open != "":
		return unsupported(codeWorkdir, files.open)
	case processOpen != "":
		return unsupported(codeShape, processOpen)
	}
	return &proverv1.BoundaryReport{Result: proverv1.BoundaryReport_RESULT_WITHIN_BOUNDARY, Coverage: coverage(), Assumptions: files.assumptions}
}

func (s *search) networkExcess(ctx context.Context) (*proverv1.Witness, error) {
	everyHost := []pattern.Host{{}}
	for site, err := range model.Sites(ctx, s.subject, s.reference, everyHost) {
		if err != nil {
			return nil, err
		}
		space, err := s.builder.Space(ctx, site)
		if err != nil {
			return nil, err
		}
		goal := space.And(space.Subject.Passes, space.Reference.Passes.Not())
		assignment, err := s.find(ctx, space, goal)
		if err != nil {
			return nil, err
		}
		if assignment == nil {
			continue
		}
		traffic, err := s.plainest(ctx, space, goal, assignment)
		if err != nil {
			return nil, err
		}
		return s.confirm(ctx, traffic, func(candidate, boundary replay.Verdict) bool { return candidate.Passes && !boundary.Passes })
	}
	return nil, ctx.Err()
}

// InvalidInput is the report on files that cannot be read.
func InvalidInput(err error) *proverv1.BoundaryReport {
	return &proverv1.BoundaryReport{Result: proverv1.BoundaryReport_RESULT_ERROR, ReasonCode: codeInvalidInput, Reason: clip(err.Error())}
}

func exceeds(c *proverv1.Counterexample) *proverv1.BoundaryReport {
	return &proverv1.BoundaryReport{Result: proverv1.BoundaryReport_RESULT_EXCEEDS_BOUNDARY, Coverage: coverage(), Counterexample: c}
}

func unsupported(code, reason string) *proverv1.BoundaryReport {
	return &proverv1.BoundaryReport{Result: proverv1.BoundaryReport_RESULT_UNSUPPORTED, Coverage: coverage(), ReasonCode: code, Reason: clip(reason)}
}

func inconclusive(err error) *proverv1.BoundaryReport {
	code, reason := explain(err)
	return &proverv1.BoundaryReport{Result: proverv1.BoundaryReport_RESULT_INCONCLUSIVE, Coverage: coverage(), ReasonCode: code, Reason: reason}
}
