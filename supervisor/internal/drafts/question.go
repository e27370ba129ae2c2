package drafts

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/internal/telemetry"
	"github.com/openshell/openshell/policy"
	sessionv1 "github.com/openshell/openshell/proto/openshell/session/v1"
)

const (
	// MaxHeld bounds the connections and requests that wait for an answer.
	MaxHeld = 256
	// maxQuestions bounds the different drafts that they wait for. Each is a call at the gateway.
	maxQuestions = 32
	// retryGap is how long a question outlasts its last client, which may have timed out only to try again.
	retryGap = 5 * time.Second
	// answerSlack lets the gateway be the one to say that time is up.
	answerSlack = time.Second
	// loadWait is how long an approved rule has to arrive, which in poll mode takes a while.
	loadWait = time.Minute
)

// Questions lets denied traffic wait for a decision on its draft. It is safe for concurrent use.
type Questions struct {
	tray *Tray
	ask  func(context.Context, *sessionv1.Question) (*sessionv1.Answer, error)

	mu      sync.Mutex
	timeout time.Duration
	held    int
	// open is by the rule's fingerprint.
	open map[string]*question
}

// A question is one draft that traffic waits for. Its deadline stays as it is, whoever joins.
type question struct {
	fingerprint string
	deadline    time.Time
	cancel      context.CancelFunc
	// answer is set before answered is closed. It is nil if the gateway gave none in time.
	answer   *sessionv1.Answer
	answered chan struct{}

	waiting int
	// abandon runs while nothing waits.
	abandon *time.Timer
}

// NewQuestions returns questions that hold nothing until they have a timeout.
func NewQuestions(tray *Tray, ask func(context.Context, *sessionv1.Question) (*sessionv1.Answer, error)) *Questions {
	return &Questions{tray: tray, ask: ask, open: map[string]*question{}}
}

// SetTimeout says how long a question stays open. Zero turns asking off.
func (qs *Questions) SetTimeout(timeout time.Duration) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.timeout = timeout
}

// A Place is one connection's or request's part in a question.
type Place struct {
	// Rule is the draft that it first waited for, and Deadline the end of that question.
	Rule     proposal.Rule
	Deadline time.Time

	questions *Questions
	question  *question
}

// Join puts a denial's draft to the gateway, unless it is there already. It returns nil if the denial is
// to stand: asking is off, it makes no draft, or there is no room. Otherwise [Place.Wait] must follow.
func (qs *Questions) Join(denial proposal.Denial) *Place {
	if qs == nil || !proposal.Draftable(denial.Cause) {
		return nil
	}
	qs.mu.Lock()
	refused := qs.timeout == 0 || qs.held == MaxHeld
	qs.mu.Unlock()
	if refused {
		return nil
	}
	effective, _ := qs.tray.current()
	rule, draft := draftOf(effective, denial)
	if draft == nil {
		return nil
	}
	fingerprint := rule.Fingerprint()

	qs.mu.Lock()
	defer qs.mu.Unlock()
	q := qs.open[fingerprint]
	if qs.held == MaxHeld || q == nil && !qs.makeRoom() {
		return nil
	}
	if q == nil {
		ctx, cancel := context.WithTimeout(context.Background(), qs.timeout+answerSlack)
		q = &question{fingerprint: fingerprint, deadline: time.Now().Add(qs.timeout), cancel: cancel, answered: make(chan struct{})}
		qs.open[fingerprint] = q
		draft.Hits, draft.Traceparent = 1, markDenial(denial)
		go qs.put(ctx, q, draft)
	}
	if q.abandon != nil {
		q.abandon.Stop()
	}
	q.waiting++
	qs.held++
	return &Place{Rule: rule, Deadline: q.deadline, questions: qs, question: q}
}

// draftOf returns a nil draft if the denial makes none.
func draftOf(effective *policy.Policy, denial proposal.Denial) (proposal.Rule, *sessionv1.Draft) {
	if effective == nil {
		return proposal.Rule{}, nil
	}
	rule, rationale, ok := proposal.Draft(effective, denial)
	if !ok {
		return rule, nil
	}
	document := rule.Document()
	if len(document) > proposal.MaxBytes {
		return rule, nil
	}
	return rule, &sessionv1.Draft{Rule: document, Rationale: rationale}
}

func markDenial(denial proposal.Denial) string {
	return telemetry.Mark("", "denial", "server.address", denial.Host, "process.executable.path", denial.Binary)
}

// makeRoom gives up a question that nothing waits for, if it must. The caller holds mu.
func (qs *Questions) makeRoom() bool {
	for _, q := range qs.open {
		if len(qs.open) >= maxQuestions && q.waiting == 0 {
			qs.drop(q)
		}
	}
	return len(qs.open) < maxQuestions
}

// drop ends a question, so that the next denial asks anew. The caller holds mu.
func (qs *Questions) drop(q *question) {
	q.cancel()
	if qs.open[q.fingerprint] == q {
		delete(qs.open, q.fingerprint)
	}
}

// put outlasts a restart of the gateway.
func (qs *Questions) put(ctx context.Context, q *question, draft *sessionv1.Draft) {
	for ctx.Err() == nil && time.Now().Before(q.deadline) {
		answer, err := qs.ask(ctx, &sessionv1.Question{Draft: draft, Wait: durationpb.New(time.Until(q.deadline))})
		if err == nil {
			q.answer = answer
			break
		}
		select {
		case <-ctx.Done():
		case <-time.After(retryDelay):
		}
	}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.drop(q)
	close(q.answered)
}

func (p *Place) leave(keepOpen time.Duration) {
	qs, q := p.questions, p.question
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.held--
	switch q.waiting--; {
	case q.waiting > 0:
	case keepOpen == 0:
		qs.drop(q)
	default:
		q.abandon = time.AfterFunc(keepOpen, func() {
			qs.mu.Lock()
			defer qs.mu.Unlock()
			if q.waiting == 0 {
				qs.drop(q)
			}
		})
	}
}

// An Outcome is how a wait ended. The zero Outcome means that the policy has changed
// what the traffic needs, so that it must be judged anew.
type Outcome struct {
	// Refusal says why the denial stands.
	Refusal string
	// Drafted means that the gateway has dealt with the denial's draft.
	Drafted bool
}

// Wait holds the place until the question is settled, or ctx ends as the client leaves. After each change of policy it calls
// judge for the denial that the traffic would meet now, which is zero if there is none, and the version in force.
func (p *Place) Wait(ctx context.Context, judge func() (proposal.Denial, int64)) Outcome {
	var keepOpen time.Duration
	defer func() { p.leave(keepOpen) }()
	q, answered := p.question, p.question.answered
	var overdue <-chan time.Time
	for {
		effective, changed := p.questions.tray.current()
		denial, version := judge()
		if rule, draft := draftOf(effective, denial); draft == nil || rule.Fingerprint() != q.fingerprint {
			return Outcome{}
		}
		if answered == nil && version >= q.answer.GetPolicyVersion() {
			// Only a provider's rule, which moves no version, can still be on its way.
			overdue = time.After(answerSlack)
		}
		select {
		case <-changed:
		case <-answered:
			if q.answer == nil {
				return Outcome{Refusal: "the gateway did not answer in time"}
			} else if refusal := q.answer.GetRefusal(); refusal != "" {
				return Outcome{Refusal: refusal, Drafted: true}
			}
			answered, overdue = nil, time.After(loadWait)
		case <-overdue:
			return Outcome{Refusal: "its rule was approved, but is not in force", Drafted: true}
		case <-ctx.Done():
			keepOpen = retryGap
			return Outcome{Refusal: proposal.GaveUp}
		}
	}
}
