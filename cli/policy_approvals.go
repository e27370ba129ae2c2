package cli

import (
	"time"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

type approvalRecord struct {
	Rule         string `json:"rule"`
	ApprovedBy   string `json:"approved_by"`
	ApprovedAtMS int64  `json:"approved_at_ms,omitempty"`
	ExpiresAtMS  int64  `json:"expires_at_ms,omitempty"`
	Expired      bool   `json:"expired,omitempty"`
	Partial      bool   `json:"partial,omitempty"`
}

func newApprovalRecord(a *gatewayv1.RuleApproval) approvalRecord {
	return approvalRecord{
		a.GetRule(), a.GetApprover(), a.GetApproveTime().AsTime().UnixMilli(), a.GetExpireTime().AsTime().UnixMilli(), a.GetExpired(), a.GetPartial(),
	}
}

func (r approvalRecord) String() string {
	text := r.Rule
	if r.Partial {
		text += " (in part)"
	}
	text += " by " + r.ApprovedBy
	if r.ApprovedAtMS != 0 {
		text += " at " + localTime(time.UnixMilli(r.ApprovedAtMS))
	}
	switch {
	case r.ExpiresAtMS == 0:
		return text + ", with no end"
	case r.Expired:
		return text + ", expired " + localTime(time.UnixMilli(r.ExpiresAtMS))
	}
	return text + ", until " + localTime(time.UnixMilli(r.ExpiresAtMS))
}
