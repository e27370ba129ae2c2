package openshell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"path"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

const (
	// deleteWithin bounds the request of a deletion, which the end of its caller's context does not stop.
	deleteWithin = 30 * time.Second
	// createWithin bounds a creation whose caller has left. It may have an image to fetch.
	createWithin = 5 * time.Minute
)

// Sandbox acts on one sandbox. It is safe for concurrent use.
//
// If that is deleted and another takes its name, Delete, Refresh and Events still mean the
// first, but other calls reach the second. Leave the name to the gateway where that matters.
type Sandbox struct {
	client    *Client
	name, uid string
	record    atomic.Pointer[gatewayv1.Sandbox]
	warnings  []string
}

// SandboxOf acts on a sandbox that one of the generated clients has returned.
func (c *Client) SandboxOf(record *gatewayv1.Sandbox) *Sandbox {
	s := &Sandbox{client: c, name: record.GetName(), uid: record.GetUid()}
	s.record.Store(record)
	return s
}

// Name is the short name, as people use it.
func (s *Sandbox) Name() string { return path.Base(s.name) }

func (s *Sandbox) workspace() *Workspace { return &Workspace{s.client, path.Dir(path.Dir(s.name))} }

// Record is the sandbox as it was last seen. Its name is the one that the generated clients take.
func (s *Sandbox) Record() *gatewayv1.Sandbox { return s.record.Load() }

// Warnings is what the gateway had to say on creating it. The record's status may have more.
func (s *Sandbox) Warnings() []string { return s.warnings }

// SandboxOptions describes a new sandbox. The zero value has a generated name and the default policy, which allows no network.
type SandboxOptions struct {
	// Name is a DNS label of at most 19 characters.
	Name string
	// Command is the main process, with which the sandbox ends. Empty means a shell that waits.
	Command []string
	// Image and Driver default to the gateway's.
	Image, Driver string
	// Policy is the text of a policy file.
	Policy string
	// Providers names those to attach.
	Providers             []string
	Env, Labels, Settings map[string]string
	Workdir               string
	// TTL has the gateway delete it that long after its creation, even if this program is gone by then.
	TTL time.Duration
	// IdleTimeout stops it after that long with no client and no network activity.
	IdleTimeout time.Duration
	// AskTimeout, up to an hour, has traffic that no rule covers wait that long for a decision on its draft,
	// rather than fail. Such a proposal has a WaitEndTime; [Sandbox.Review] can answer it.
	AskTimeout time.Duration
	// Spec has all else, such as limits and mounts. The fields above are laid over it.
	Spec *gatewayv1.SandboxSpec
}

func (o SandboxOptions) request(parent string) *gatewayv1.CreateSandboxRequest {
	spec := proto.CloneOf(cmp.Or(o.Spec, new(gatewayv1.SandboxSpec)))
	if len(o.Command) > 0 {
		spec.Command = nil // Merge would append to it
	}
	proto.Merge(spec, &gatewayv1.SandboxSpec{Command: o.Command, Image: o.Image, Driver: o.Driver, Env: o.Env, Workdir: o.Workdir})
	spec.Ttl, spec.IdleTimeout = cmp.Or(optionalDuration(o.TTL), spec.GetTtl()), cmp.Or(optionalDuration(o.IdleTimeout), spec.GetIdleTimeout())
	spec.AskTimeout = cmp.Or(optionalDuration(o.AskTimeout), spec.GetAskTimeout())
	// A copy, since the call may outlast its caller's use of the maps.
	return proto.CloneOf(&gatewayv1.CreateSandboxRequest{
		Parent: parent, SandboxId: o.Name, Spec: spec, Labels: o.Labels, Policy: o.Policy, Settings: o.Settings, Providers: o.Providers, RequestId: randomID(),
	})
}

// CreateSandbox returns a sandbox that is ready, or whose main process has already run.
// One that does not get there, by [ErrSandboxFailed] or because ctx ends, is deleted again.
func (w *Workspace) CreateSandbox(ctx context.Context, o SandboxOptions) (*Sandbox, error) {
	s, err := w.client.record(ctx, o.request(w.parent))
	if err != nil {
		return nil, err
	}
	if err := s.awaitStart(ctx, s.Record()); err != nil {
		if _, undone := s.markDeleted(ctx); undone != nil {
			return nil, fmt.Errorf("%w; sandbox %s may still exist (%s)", err, s.Name(), undone.Error())
		}
		return nil, err
	}
	return s, nil
}

// record lets the call finish even if ctx ends, since nobody would know whether it had made a sandbox.
func (c *Client) record(ctx context.Context, request *gatewayv1.CreateSandboxRequest) (*Sandbox, error) {
	if ctx.Err() != nil {
		return nil, interrupted(ctx)
	}
	type outcome struct {
		sandbox *Sandbox
		err     error
	}
	done := make(chan outcome)
	go func() {
		call, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		defer context.AfterFunc(ctx, func() { sleep(call, createWithin); cancel() })()
		created, err := c.Sandboxes.CreateSandbox(call, request)
		s := c.SandboxOf(created.GetSandbox())
		s.warnings = created.GetWarnings()
		select {
		case done <- outcome{s, err}:
		case <-ctx.Done():
			if err == nil {
				_, _ = s.markDeleted(ctx) // nobody is left to tell
			}
		}
	}()
	select {
	case result := <-done:
		return result.sandbox, result.err
	case <-ctx.Done():
		return nil, interrupted(ctx)
	}
}

var settledPhases = []gatewayv1.Phase{
	gatewayv1.Phase_PHASE_COMPLETED, gatewayv1.Phase_PHASE_ERROR, gatewayv1.Phase_PHASE_STOPPED, gatewayv1.Phase_PHASE_DELETING,
}

func (s *Sandbox) awaitStart(ctx context.Context, from *gatewayv1.Sandbox) error {
	if err := s.await(ctx, from, append([]gatewayv1.Phase{gatewayv1.Phase_PHASE_READY}, settledPhases...)); err != nil {
		return err
	}
	if status := s.Record().GetStatus(); status.GetPhase() != gatewayv1.Phase_PHASE_READY && (status.ExitCode == nil || status.GetNotLaunched()) {
		return &Error{Code: codes.Aborted, Reason: reasonSandboxFailed, Message: fmt.Sprintf("sandbox %s did not start: %s", s.Name(), cmp.Or(status.GetMessage(), status.GetPhase().String()))}
	}
	return nil
}

func (s *Sandbox) await(ctx context.Context, from *gatewayv1.Sandbox, phases []gatewayv1.Phase) error {
	for away := (outage{}); ; {
		now, err := s.client.WaitForPhase(ctx, from, phases...)
		if err == nil {
			s.record.Store(now)
		}
		if !mayPass(err) || !away.wait(ctx, retryWithin) {
			return err
		}
	}
}

// GetSandbox returns the sandbox of that name, in whichever phase it is.
func (w *Workspace) GetSandbox(ctx context.Context, name string) (*Sandbox, error) {
	record, err := w.client.Sandboxes.GetSandbox(ctx, &gatewayv1.GetSandboxRequest{Name: w.nameOf("sandboxes", name)})
	if err != nil {
		return nil, err
	}
	return w.client.SandboxOf(record), nil
}

// ListSandboxes yields those that have all the labels.
func (w *Workspace) ListSandboxes(ctx context.Context, labels map[string]string, with ...ListOption) iter.Seq2[*Sandbox, error] {
	return pages(func(token string) (found []*Sandbox, next string, err error) {
		page, err := w.client.Sandboxes.ListSandboxes(ctx, &gatewayv1.ListSandboxesRequest{Parent: w.parent, Labels: labels, PageSize: pageSizeOf(with), PageToken: token})
		for _, record := range page.GetSandboxes() {
			found = append(found, w.client.SandboxOf(record))
		}
		return found, page.GetNextPageToken(), err
	})
}

// Refresh brings [Sandbox.Record] up to date.
func (s *Sandbox) Refresh(ctx context.Context) error {
	now, err := s.client.Sandboxes.GetSandbox(ctx, &gatewayv1.GetSandboxRequest{Name: s.name})
	if err != nil {
		return err
	}
	if now.GetUid() != s.uid {
		return &Error{Code: codes.NotFound, Reason: "SANDBOX_NOT_FOUND", Message: "sandbox " + s.Name() + " was deleted, and another has its name"}
	}
	s.record.Store(now)
	return nil
}

// Stop ends its processes and keeps its files. It returns once none runs.
func (s *Sandbox) Stop(ctx context.Context) error {
	stopping, err := s.client.Sandboxes.StopSandbox(ctx, &gatewayv1.StopSandboxRequest{Name: s.name})
	if err != nil {
		return err
	}
	return s.await(ctx, stopping, settledPhases)
}

// Start runs a stopped sandbox again, and returns once it is ready.
func (s *Sandbox) Start(ctx context.Context) error {
	starting, err := s.client.Sandboxes.StartSandbox(ctx, &gatewayv1.StartSandboxRequest{Name: s.name})
	if err != nil {
		return err
	}
	return s.awaitStart(ctx, starting)
}

// Wait returns the exit code of the main process, once that has ended.
func (s *Sandbox) Wait(ctx context.Context) (int, error) {
	if err := s.await(ctx, s.Record(), settledPhases); err != nil {
		return 0, err
	}
	status := s.Record().GetStatus()
	if status.ExitCode == nil {
		return 0, &Error{Code: codes.Aborted, Reason: reasonSandboxFailed, Message: fmt.Sprintf("sandbox %s ended with no exit code: %s", s.Name(), cmp.Or(status.GetMessage(), status.GetPhase().String()))}
	}
	return int(status.GetExitCode()), nil
}

// Delete returns once the sandbox is gone, or was already. It is made for defer: the
// deletion is asked for even if ctx has ended, which cuts short only the wait.
func (s *Sandbox) Delete(ctx context.Context) error {
	deleting, err := s.markDeleted(ctx)
	if deleting == nil {
		return err
	}
	if err := s.await(ctx, deleting, nil); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

// markDeleted returns neither a record nor an error if the sandbox is gone.
func (s *Sandbox) markDeleted(ctx context.Context) (*gatewayv1.Sandbox, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), deleteWithin)
	defer cancel()
	deleting, err := s.client.Sandboxes.DeleteSandbox(ctx, &gatewayv1.DeleteSandboxRequest{Name: s.name, Uid: s.uid})
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return deleting, err
}
