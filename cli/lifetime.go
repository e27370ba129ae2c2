package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/openshell/openshell/cli/internal/parse"
	"github.com/openshell/openshell/cli/internal/relay"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

func lifetimeFlag(cmd *cobra.Command, target **durationpb.Duration, name, usage string) {
	parsedFlag(cmd, target, name, "TIME", usage, func(text string) (*durationpb.Duration, error) {
		length, err := parse.Age(text)
		if err == nil && length == 0 {
			err = errors.New("that is no time at all; leave the flag out for no limit")
		}
		return durationpb.New(length), err
	})
}

const expiryHint = "hint: the sandbox's --ttl is over, so it is deleted"

func expired(sandbox *gatewayv1.Sandbox) bool {
	return sandbox.GetExpireTime() != nil && time.Now().After(sandbox.GetExpireTime().AsTime())
}

// explainExpiry names the ttl if that is what ended a command, which sees only a signal.
func (l *launch) explainExpiry(result relay.Result) {
	if result.Code != 0 && expired(l.sandbox) {
		l.say(expiryHint)
	}
}

// lifetimeRecord is part of the JSON of `sandbox get`.
type lifetimeRecord struct {
	TTLSeconds         int64  `json:"ttl_seconds,omitempty"`
	ExpiresAt          string `json:"expires_at,omitempty"`
	IdleTimeoutSeconds int64  `json:"idle_timeout_seconds,omitempty"`
	StoppedIdle        bool   `json:"stopped_idle,omitempty"`
	AskTimeoutSeconds  int64  `json:"ask_timeout_seconds,omitempty"`
}

func newLifetimeRecord(sandbox *gatewayv1.Sandbox) lifetimeRecord {
	spec, status := sandbox.GetSpec(), sandbox.GetStatus()
	record := lifetimeRecord{
		TTLSeconds: spec.GetTtl().GetSeconds(), IdleTimeoutSeconds: spec.GetIdleTimeout().GetSeconds(), AskTimeoutSeconds: spec.GetAskTimeout().GetSeconds(),
		StoppedIdle: status.GetIdleGeneration() > 0 && status.GetIdleGeneration() == status.GetGeneration(),
	}
	if expires := sandbox.GetExpireTime(); expires != nil {
		record.ExpiresAt = expires.AsTime().Format(time.RFC3339)
	}
	return record
}

func (r lifetimeRecord) ttl() string {
	if r.TTLSeconds == 0 {
		return ""
	}
	return (time.Duration(r.TTLSeconds) * time.Second).String() + " (to be deleted at " + r.ExpiresAt + ")"
}

func (r lifetimeRecord) idleTimeout() string {
	if r.IdleTimeoutSeconds == 0 {
		return ""
	}
	text := (time.Duration(r.IdleTimeoutSeconds) * time.Second).String()
	if r.StoppedIdle {
		text += " (which stopped it)"
	}
	return text
}

func (r lifetimeRecord) askTimeout() string {
	if r.AskTimeoutSeconds == 0 {
		return ""
	}
	return (time.Duration(r.AskTimeoutSeconds) * time.Second).String()
}
