package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/hostpath"
	"github.com/openshell/openshell/cli/internal/learn"
	"github.com/openshell/openshell/cli/internal/render"
	"github.com/openshell/openshell/internal/learning"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/policy"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// maxListedRules bounds the summary at exit. The file has them all.
const maxListedRules = 20

// learningRun is the state of `run --learn`. Without that flag its file is nil.
type learningRun struct {
	path string
	file *learn.File
	// start is the policy as the user gave it, and source its file's text, if it has one.
	start  *policy.Policy
	source []byte
}

// open finds out, before anything runs, whether the result could be kept.
func (r *learningRun) open(cmd *cobra.Command, spec *gatewayv1.SandboxSpec, source []byte) error {
	extension := filepath.Ext(r.path)
	// In `run --learn ./build.sh all`, the file is the command.
	tookCommand := cmd.Flags().NArg() > 0 && cmd.ArgsLenAtDash() != 0 && extension != ".yaml" && extension != ".yml"
	if extension == ".json" {
		return usagef("--learn writes YAML, with comments; give the file a name such as policy.yaml")
	} else if r.path == "" || strings.HasPrefix(r.path, "-") || tookCommand {
		return usagef("--learn needs a file to write, as in `openshell run --learn policy.yaml -- CMD`")
	}
	here, err := locate(spec.GetMounts())
	if err != nil {
		return err
	}
	written, err := writtenIn(here.dirs).Read()
	if err != nil {
		return err
	}
	writable := slices.Concat(slices.Collect(maps.Keys(written)), writableOf(spec.GetMounts()), []string{here.project()})
	path := r.path
	if !filepath.IsAbs(path) {
		path = here.folder + "/" + path
	}
	r.file, err = learn.OpenFile(path, func(link string) bool {
		return slices.ContainsFunc(writable, func(folder string) bool { return hostpath.Within(folder, link) })
	})
	if err != nil {
		return fmt.Errorf("--learn cannot write %s: %w; name an ordinary file that you can write. Nothing has run", render.ShellWord(r.path), err)
	}
	spec.Learn, r.source = true, source
	return nil
}

// announceLearning goes by what the supervisor reports, which the sandbox's warnings have just said.
func (l *launch) announceLearning(r *learningRun) error {
	if r.file == nil {
		return nil
	}
	if !learning.InForce(l.sandbox.GetStatus().GetWarnings()) {
		return errors.New("the sandbox is not learning: a boundary or a global policy has just been set, or the gateway is too old for --learn, " +
			"in which case restart it with `openshell gateway stop`")
	}
	l.say("openshell: private addresses, deny rules and the hosts of providers stay enforced. What the command reaches goes into %s", render.ShellWord(r.path))
	return nil
}

// finishLearning writes the file however the command ended, which it says in ending. It comes after
// the deletion, when the trail is whole and no process is left to interfere.
func (l *launch) finishLearning(ctx context.Context, f *runFlags, ending error) error {
	r, recording := &f.learning, new(learn.Recording)
	request := &gatewayv1.ReadSandboxEventsRequest{Name: l.sandbox.GetName(), Uid: l.sandbox.GetUid(), Query: &auditv1.Query{}}
	unread := l.signals.Interruptible(ctx, func(ctx context.Context) error {
		return l.readEvents(ctx, request, func(events []*auditv1.Event) error {
			for _, event := range events {
				recording.Add(event)
			}
			return nil
		})
	})
	result := recording.Result(r.start)
	if result.Source = r.source; unread != nil {
		result.Gaps.Add("the trail could not be read to its end: %s", learn.Quote(unread.Error()))
	}
	succeeded := ending == nil || errors.Is(ending, exitStatus(0))

	// From here on a change to the starting file may be our own.
	f.warnIfPolicyChanged()
	name := render.ShellWord(r.path)
	// A mistyped command is not to replace a good policy with an empty one.
	if !succeeded && len(result.Added) == 0 && r.file.Intact() {
		l.say("openshell: the command did not succeed and no rule was learned, so %s is left as it is", name)
		l.sayRemarks(result)
		return ending
	}
	written, err := r.file.Write(result)
	if err != nil {
		where := "printed above"
		if rescued, err := r.file.Rescue(result); err == nil {
			where = "in " + render.ShellWord(rescued)
		} else {
			fmt.Fprint(l.stderr, safetext.Lines(string(result.Document())))
		}
		return fmt.Errorf("cannot write %s: %w\nThe learned policy is %s. Do not use what is at %[1]s now: the command may have put it there", name, err, where)
	}
	l.sayLearned(name, result, written)
	l.sayRemarks(result)
	if !succeeded {
		l.warn("the command did not succeed, so it may need more than it got to ask for")
		return ending
	}
	if len(result.Gaps) > 0 {
		return fmt.Errorf("%s may not cover all that the command did; learn again, with --policy %[1]s to keep these rules", name)
	}
	return nil
}

func (a *app) sayLearned(name string, result *learn.Result, written learn.Written) {
	switch {
	case written.Unchanged:
		a.say("openshell: %s has this policy already, and is left as it is", name)
	case len(result.Added) == 0:
		a.say("openshell: wrote %s, with no new rule: learning allowed nothing that needs one", name)
	default:
		a.say("openshell: wrote %s. Read it, then run with --policy %[1]s. It adds:", name)
		for _, key := range result.Added[:min(len(result.Added), maxListedRules)] {
			a.say("  %s", describeLearned(result.Policy.Rules[key]))
		}
		if more := len(result.Added) - maxListedRules; more > 0 {
			a.say("  and %d more", more)
		}
	}
	if written.Backup != "" {
		a.say("openshell: what it held before is in %s, beside it", render.ShellWord(written.Backup))
	}
	if written.Intruder != "" {
		a.warn(fmt.Sprintf("%s was changed during the run, perhaps by the command; that version is now %s", name, render.ShellWord(written.Intruder)))
	}
}

func (a *app) sayRemarks(result *learn.Result) {
	for _, note := range result.Notes {
		a.say("note: %s", note)
	}
	for _, gap := range result.Gaps {
		a.warn("INCOMPLETE: " + gap)
	}
}

// describeLearned puts a rule on one line, with the methods that it allows.
func describeLearned(rule policy.Rule) string {
	var methods, programs []string
	for _, e := range rule.Endpoints {
		for _, allow := range e.Allow {
			methods = append(methods, allow.Method)
		}
	}
	for _, binary := range rule.Binaries {
		programs = append(programs, render.ShellWord(binary.Path))
	}
	slices.Sort(methods)
	e := rule.Endpoints[0]
	return fmt.Sprintf("%s port %d, %s, by %s", e.Host, e.Ports[0], cmp.Or(strings.Join(slices.Compact(methods), " "), "uninspected"), strings.Join(programs, " "))
}
