package proposals

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/openshell/openshell/gateway/internal/policies"
	"github.com/openshell/openshell/gateway/internal/settings"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

// ask returns where the refusal will come, or the version that has the rule.
func (o *office) ask(ctx context.Context, document string, wait time.Duration) <-chan string {
	answered := make(chan string, 1)
	go func() {
		switch answer, err := o.Ask(ctx, o.sandbox.Scope(), &sessionv1.Question{Draft: &sessionv1.Draft{Rule: document}, Wait: durationpb.New(wait)}); {
		case err != nil:
			answered <- err.Error()
		case answer.GetRefusal() != "":
			answered <- answer.GetRefusal()
		default:
			answered <- fmt.Sprint("version ", answer.GetPolicyVersion())
		}
	}()
	return answered
}

// awaited returns the id of the proposal that says that traffic waits, if one does.
func (o *office) awaited() string {
	page, _, err := o.List(o.t.Context(), uid, 0, 0, 100, true)
	o.check(err)
	for _, p := range page.GetProposals() {
		if p.GetWaitEndTime() != nil {
			return p.GetId()
		}
	}
	return ""
}

func (o *office) untilAwaited() string {
	changed, stop := o.config.DB.Listen(o.sandbox.Scope().ProposalTopic())
	defer stop()
	for o.awaited() == "" {
		<-changed
	}
	return o.awaited()
}

func TestAQuestionEndsWithItsProposal(t *testing.T) {
	for want, act := range map[string]func(o *office, id string, leave func()){
		"version 2": func(o *office, id string, _ func()) { o.approve(id) },
		"rejected":  func(o *office, id string, _ func()) { o.reject(id) },
		"canceled":  func(_ *office, _ string, leave func()) { leave() },
		"cleared": func(o *office, _ string, _ func()) {
			_, err := o.Clear(o.t.Context(), uid, "me")
			o.check(err)
		},
		"version": func(o *office, _ string, _ func()) { o.change(policies.Change{Document: new(rule("own", hostA))}) },
		"was rejected": func(o *office, _ string, _ func()) {
			successor := o.submit(rule("agents", hostA, hostB))
			if got := o.untilAwaited(); got != successor {
				o.t.Errorf("traffic waits for %s, not for the proposal that took the draft's place", got)
			}
			o.reject(successor)
		},
	} {
		t.Run(want, func(t *testing.T) {
			o := newOffice(t, "version: 1")
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			answer := o.ask(ctx, rule("r", hostA), time.Hour)
			act(o, o.untilAwaited(), leave)
			if got := <-answer; !strings.Contains(got, want) || o.awaited() != "" {
				t.Errorf("got %q, with traffic waiting for %q", got, o.awaited())
			}
		})
	}
}

func TestAQuestionThatNeedsNobodyEndsAtOnce(t *testing.T) {
	for want, prepare := range map[string]func(*office){
		"version 2":              func(o *office) { o.set(settings.ApprovalMode, "auto") },
		"validation unavailable": func(o *office) { o.proving = func() bool { return false } },
		"rejected": func(o *office) {
			answer := o.ask(o.t.Context(), rule("r", hostA), time.Hour)
			o.reject(o.untilAwaited())
			<-answer
		},
		"no room": func(o *office) {
			for port := range maxOpenDraftsPerHost {
				o.deny(rule("r", fmt.Sprint("host: a.example.com, port: ", 1000+port)))
			}
		},
	} {
		t.Run(want, func(t *testing.T) {
			o := newOffice(t, "version: 1")
			prepare(o)
			if got := <-o.ask(t.Context(), rule("r", hostA), time.Minute); !strings.Contains(got, want) {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestAnUnansweredDraftStays(t *testing.T) {
	o := newOffice(t, "version: 1")
	if got := <-o.ask(t.Context(), rule("r", hostA), time.Millisecond); got != "nobody answered in time" {
		t.Errorf("got %q", got)
	}
	o.lists("r")
}
