package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/openshell/openshell/cli/internal/relay"
	"github.com/openshell/openshell/cli/internal/render"
	"github.com/openshell/openshell/cli/internal/rulefile"
	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/policy"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	proverv1 "github.com/openshell/openshell/proto/openshell/prover/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

const (
	// questionsEvery is how often the gateway is asked. It has no stream of proposals.
	questionsEvery = 200 * time.Millisecond
	// decisionTime bounds the carrying out of an answer, during which the relay stays paused.
	decisionTime = 45 * time.Second
	// respite follows Ctrl-C, so that a command that asks without end can be sent the next one.
	respite = 3 * time.Second
	// maxAnswerNotes bounds what is said at exit about the answers.
	maxAnswerNotes = 50
)

var errNothingWaits = errors.New("nothing waits for it any more")

// questionFields are those of `rule get` that a decision rests on.
var questionFields = []string{"Endpoints", "Binaries", "Security", "Prover", "For example", "Held"}

// relayAsking runs the relay and, under --ask, puts the sandbox's questions to the user meanwhile.
func (l *launch) relayAsking(ctx context.Context, f *launchFlags, attachment *relay.Relay) (relay.Result, error) {
	if l.sandbox.GetSpec().GetAskTimeout() == nil {
		return attachment.Run(ctx)
	}
	attachment.Dialogs = relay.NewDialogs()
	q := &questioner{launch: l, dialogs: attachment.Dialogs, file: f.keptPolicy}
	asking, stop := context.WithCancel(ctx)
	var done sync.WaitGroup
	done.Go(func() { q.follow(asking) })
	result, err := attachment.Run(ctx)
	stop()
	done.Wait()
	// The program may have drawn over what the dialogs said.
	for _, note := range q.notes {
		l.say("openshell: %s", note)
	}
	return result, err
}

// A questioner puts one question at a time, oldest first.
type questioner struct {
	*launch
	dialogs *relay.Dialogs
	// file is nil if there is none to save to.
	file      *rulefile.File
	notes     []string
	dismissed time.Time
}

// awaited lists the proposals that traffic waits for.
func (q *questioner) awaited(ctx context.Context) ([]*gatewayv1.Proposal, error) {
	page, err := q.client.Proposals.ListProposals(ctx, &gatewayv1.ListProposalsRequest{Parent: q.sandbox.GetName(), State: openshell.Pending, PageSize: maxPageSize, Peek: true})
	return slices.DeleteFunc(page.GetProposals(), func(p *gatewayv1.Proposal) bool { return p.GetWaitEndTime() == nil }), err
}

// questionOf tells a proposal that is asked anew from one that still waits.
func questionOf(p *gatewayv1.Proposal) string {
	return p.GetId() + " " + p.GetWaitEndTime().AsTime().String()
}

// pollQuestions calls each with what waits, until ctx ends. It outlasts a gateway that is away.
func (q *questioner) pollQuestions(ctx context.Context, each func([]*gatewayv1.Proposal)) {
	for ticks := time.Tick(questionsEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if open, err := q.awaited(ctx); err == nil {
			each(open)
		}
	}
}

func (q *questioner) follow(ctx context.Context) {
	// By question, whether it is done with. One that was only announced is put if the terminal comes back.
	seen := map[string]bool{}
	q.pollQuestions(ctx, func(open []*gatewayv1.Proposal) {
		maps.DeleteFunc(seen, func(question string, _ bool) bool {
			return !slices.ContainsFunc(open, func(p *gatewayv1.Proposal) bool { return questionOf(p) == question })
		})
		for _, p := range open {
			done, announced := seen[questionOf(p)]
			if done || time.Since(q.dismissed) < respite {
				continue
			}
			err := q.dialogs.Hold(ctx, func(ctx context.Context, dialog *relay.Dialog) error { return q.put(ctx, dialog, p) })
			if !errors.Is(err, relay.ErrNoTerminal) {
				seen[questionOf(p)] = err == nil
				return // the list is old by now
			}
			if seen[questionOf(p)] = false; !announced && ctx.Err() == nil {
				fmt.Fprint(q.stderr, q.describe(p)+q.howToAnswer(p))
			}
		}
	})
}

func (q *questioner) describe(p *gatewayv1.Proposal) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s %s\n", q.paint("33", "openshell:"), strings.Replace(waitOf(p), "for this", "for this rule", 1))
	fields := slices.DeleteFunc(proposalFields(p), func(f proposalField) bool { return !slices.Contains(questionFields, f.label) })
	for _, field := range fields {
		for i, line := range field.lines {
			field.lines[i] = inPlainWords(field.label, line)
		}
	}
	writeFields(&text, fields)
	return text.String()
}

// inPlainWords rewords a line of `rule get`, whose form scripts rely on, for someone who has not read the manual.
func inPlainWords(label, line string) string {
	if label == "Prover" {
		return strings.TrimPrefix(line, "prover: ")
	}
	if where, how, _ := strings.Cut(line, " ["); label == "Endpoints" && strings.HasPrefix(how, "L4") {
		return where + " [any request" + strings.TrimPrefix(how, "L4")
	}
	return line
}

func (q *questioner) howToAnswer(p *gatewayv1.Proposal) string {
	return safetext.Lines(fmt.Sprintf("  To allow it: openshell rule approve %s --chunk-id %.8s\n  To refuse it: openshell rule reject %[1]s --chunk-id %.8[2]s\n",
		shortName(q.sandbox.GetName()), p.GetId()))
}

// put returns an error only if the question is to be put again.
func (q *questioner) put(ctx context.Context, dialog *relay.Dialog, p *gatewayv1.Proposal) error {
	answers, prompt := []string{"y", "yes", "n", "no"}, "Allow it? [y/n] "
	text := q.describe(p) + "y: for this run   n: no   (with --policy FILE, you could save it)\n"
	if q.file != nil {
		answers, prompt = append(answers, "s", "save"), "Allow it? [y/s/n] "
		text = q.describe(p) + "y: for this run   s: and save it to " + safetext.Line(render.ShellWord(q.file.Name)) + "   n: no\n"
	}
	if !dialog.Fits(text + prompt) {
		text, prompt = "openshell: traffic is held for a rule that is too long to show here; read it in `openshell term`\n", "Refuse it? [n] "
		answers = []string{"n", "no"}
	}
	dialog.Print(text)

	waiting, cancel := context.WithDeadline(ctx, p.GetWaitEndTime().AsTime())
	defer cancel()
	waiting, withdraw := context.WithCancelCause(waiting)
	defer withdraw(nil)
	go q.pollQuestions(waiting, func(open []*gatewayv1.Proposal) {
		if !slices.ContainsFunc(open, func(now *gatewayv1.Proposal) bool { return now.GetId() == p.GetId() }) {
			withdraw(errNothingWaits)
		}
	})
	answer, err := dialog.Choose(waiting, prompt, answers...)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		dialog.Print("Not answered in time.\n")
	case errors.Is(err, errNothingWaits):
		dialog.Print("No longer asked: it was answered elsewhere, or nothing waits for it now.\n")
	case errors.Is(err, relay.ErrDismissed):
		q.dismissed = time.Now()
		dialog.Print("Left open. Another Ctrl-C goes to the command.\n" + q.howToAnswer(p))
	case err != nil:
		return err
	default:
		// The command may end as soon as it has its answer, and the saving must not end with it.
		deciding, cancel := context.WithTimeout(context.WithoutCancel(ctx), decisionTime)
		defer cancel()
		dialog.Print(safetext.Line(q.decide(deciding, p, answer[0])) + "\n")
	}
	return nil
}

// decide carries an answer out, and says what came of it.
func (q *questioner) decide(ctx context.Context, p *gatewayv1.Proposal, answer byte) string {
	name := q.sandbox.GetName() + "/proposals/" + p.GetId()
	rule, err := proposal.Parse(p.GetRule())
	if err != nil {
		return q.note("cannot read the rule %s: %v", p.GetRuleName(), err)
	}
	if answer == 'n' {
		if _, err := q.client.Proposals.RejectProposal(ctx, &gatewayv1.RejectProposalRequest{Name: name}); err != nil {
			return q.note("%s was not refused: %v", rule.Destination(), err)
		}
		return "Refused, for the rest of this run."
	}
	change, err := q.client.Proposals.ApproveProposal(ctx, &gatewayv1.ApproveProposalRequest{Name: name, UnlessRejected: true})
	if err != nil {
		return q.note("%s was not allowed: %v", rule.Destination(), err)
	}
	if answer == 'y' {
		return "Allowed for this run" + approvalEnd(change.GetProposal()) + "."
	}
	key, err := q.save(ctx, rule)
	if err != nil {
		var line strings.Builder
		_ = render.JSONLine(&line, map[string]any{rule.Key: newProposalRecord(p).Rule}) // it is JSON already
		return q.note("%s was allowed for this run, but not saved to %s: %v. The rule for network_policies is %s", rule.Destination(), q.file.Name, err, strings.TrimSpace(line.String()))
	}
	q.note("saved the rule %s to %s", key, q.file.Name)
	return "Saved for later runs, with no expiry. Allowed for this run" + approvalEnd(change.GetProposal()) + "."
}

func (q *questioner) save(ctx context.Context, rule proposal.Rule) (key string, err error) {
	if err := q.checkAsOwn(ctx, rule); err != nil {
		return "", err
	}
	return q.file.Add(rule)
}

// checkAsOwn keeps a saved rule from stopping the next run. As the user's own it reaches more than as an approval.
func (q *questioner) checkAsOwn(ctx context.Context, rule proposal.Rule) error {
	current, err := q.client.Boundaries.GetBoundary(ctx, &gatewayv1.GetBoundaryRequest{Scope: q.parent()})
	if err != nil {
		return err
	}
	for _, boundary := range []*gatewayv1.Boundary{current.GetBoundary(), current.GetGatewayBoundary()} {
		if boundary == nil {
			continue
		}
		candidate, _, err := policy.Parse("boundary", []byte(boundary.GetPolicy()))
		if err != nil {
			return err
		}
		candidate.Rules = rule.Alone().Rules
		report, err := q.client.Boundaries.CheckBoundary(ctx, &gatewayv1.CheckBoundaryRequest{Parent: q.parent(), Candidate: string(candidate.YAML()), Boundary: boundary.GetPolicy()})
		if err != nil {
			return err
		}
		switch report.GetResult() {
		case proverv1.BoundaryReport_RESULT_WITHIN_BOUNDARY:
		case proverv1.BoundaryReport_RESULT_EXCEEDS_BOUNDARY:
			return errors.New("as a rule of your own it is not within the boundary, since its name could then lead to an internal address; have the boundary list that host exactly")
		default:
			return fmt.Errorf("it could not be proved within the boundary: %s", report.GetReason())
		}
	}
	return nil
}

// note returns its text, and keeps it for the exit.
func (q *questioner) note(format string, args ...any) string {
	text := fmt.Sprintf(format, args...)
	if len(q.notes) < maxAnswerNotes {
		q.notes = append(q.notes, text)
	}
	return text
}
