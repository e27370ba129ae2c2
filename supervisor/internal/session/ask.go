package session

import (
	"context"

	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// Ask returns once the question is settled, or its time is up.
func (s *Session) Ask(ctx context.Context, question *sessionv1.Question) (*sessionv1.Answer, error) {
	response, err := s.client.ReportDrafts(ctx, &sessionv1.ReportDraftsRequest{Question: question})
	return response.GetAnswer(), err
}
