package openshell

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
)

// Exec starts a program in the sandbox with that resource name, under a random [Process.ID].
// Ending ctx, like [Process.Close], hangs the program up.
func (c *Client) Exec(ctx context.Context, sandbox string, command *processv1.Command) (*Process, error) {
	return c.ExecWithID(ctx, sandbox, "", command)
}

// ExecWithID is [Client.Exec] with an id of the caller's choice: 1 to 64 letters, digits, dots,
// dashes and underscores, or empty for a random one. If the sandbox knows the id, nothing is run:
// the earlier program is joined, at the oldest output that is kept. Write the same input from its
// beginning: unless the program has a terminal, what it has received already is skipped.
func (c *Client) ExecWithID(ctx context.Context, sandbox, id string, command *processv1.Command) (*Process, error) {
	t := c.target(sandbox, id)
	p, err := t.process(ctx, func(ctx context.Context) (*opening, error) { return t.start(ctx, command, id != "") })
	if err == nil && !p.started.GetTerminal() {
		p.skip = p.started.GetStdinReceived()
	}
	return p, err
}

// ExecDetached starts a program that needs no client, and returns at once. Its id is as for
// [Client.ExecWithID]. It has no input unless it has a terminal, and the last MiB of its output is kept.
func (c *Client) ExecDetached(ctx context.Context, sandbox, id string, command *processv1.Command) (*processv1.Status, error) {
	t := c.target(sandbox, id)
	t.detached = true
	return statusFrom(t.start(ctx, command, true))
}

// AttachExec joins the program with that id, through any gateway, in place of any other client.
// Output resumes at offset or, if that is no longer kept, at [Process.Offset]. Ending ctx, like
// [Process.Close], hangs the program up unless it is detached.
func (c *Client) AttachExec(ctx context.Context, sandbox, id string, offset uint64) (*Process, error) {
	t := &target{client: c, sandbox: sandbox, id: id, holder: randomID()}
	return t.process(ctx, func(ctx context.Context) (*opening, error) {
		return t.reattach(ctx, &processv1.Reattach{Offset: offset})
	})
}

// ExecStatus tells whether the program with that id has ended, and how. An id that the
// sandbox never knew, or has forgotten, gives [ErrNotFound].
func (c *Client) ExecStatus(ctx context.Context, sandbox, id string) (*processv1.Status, error) {
	return statusFrom(c.askStatus(ctx, sandbox, id))
}

const idsUnsupported = "EXEC_IDS_UNSUPPORTED"

func (c *Client) askStatus(ctx context.Context, sandbox, id string) (*opening, error) {
	o, err := c.dial(ctx, sandbox, &processv1.Input{Frame: &processv1.Input_StatusOf{StatusOf: id}})
	// This is how a gateway from before ids refuses a frame that it does not know.
	if e, ok := errors.AsType[*Error](err); ok && e.Message == "the first frame must be start, attach or connect" {
		err = &Error{Code: codes.FailedPrecondition, Reason: idsUnsupported, Message: "the gateway is of an older version, whose commands have no ids; restart it with this one"}
	}
	return o, err
}

func statusFrom(o *opening, err error) (*processv1.Status, error) {
	if err != nil {
		return nil, err
	}
	o.cancel()
	if o.answer.GetStatus() == nil {
		return nil, &Error{Code: codes.Internal, Message: "the sandbox did not answer with the command's status"}
	}
	return o.answer.GetStatus(), nil
}

// randomID has 80 bits.
func randomID() string { return strings.ToLower(rand.Text()[:16]) }

// A target is a program with an id, as one client sees it. One goroutine uses it at a time.
type target struct {
	client              *Client
	sandbox, id, holder string
	detached            bool
	attempt             uint64
}

func (c *Client) target(sandbox, id string) *target {
	return &target{client: c, sandbox: sandbox, id: cmp.Or(id, randomID()), holder: randomID()}
}

func (t *target) dial(ctx context.Context, first *processv1.Input) (*opening, error) {
	t.attempt++
	first.Claim = &processv1.Claim{Id: t.id, Detached: t.detached, Holder: t.holder, Attempt: t.attempt}
	return t.client.dial(ctx, t.sandbox, first)
}

func (t *target) reattach(ctx context.Context, request *processv1.Reattach) (*opening, error) {
	return t.dial(ctx, &processv1.Input{Frame: &processv1.Input_Reattach{Reattach: request}})
}

// start tries again if it cannot tell whether the program has started. A sandbox without ids
// would run it twice, so a try that may be a repeat first asks what such a sandbox refuses.
func (t *target) start(ctx context.Context, command *processv1.Command, mayRepeat bool) (*opening, error) {
	try := func(ctx context.Context) (*opening, error) {
		if mayRepeat {
			o, err := t.client.askStatus(ctx, t.sandbox, t.id)
			if err == nil {
				o.cancel()
			} else if !errors.Is(err, ErrNotFound) {
				return o, err
			}
		}
		return t.dial(ctx, &processv1.Input{Frame: &processv1.Input_Start{Start: command}})
	}
	until := time.Now().Add(reattachWithin)
	o, broke := try(ctx)
	if o == nil || !errors.Is(broke, ErrUnavailable) {
		return o, broke
	}
	mayRepeat = true
	o, err := retry(ctx, until, broke, try)
	if e, ok := errors.AsType[*Error](err); ok && e.Reason == idsUnsupported {
		return nil, broke
	}
	return o, err
}

// process opens the first stream to the program, and keeps one open from then on.
func (t *target) process(ctx context.Context, open func(context.Context) (*opening, error)) (*Process, error) {
	ctx, cancel := context.WithCancel(ctx)
	o, err := open(ctx)
	if err != nil {
		cancel()
		return nil, err
	}
	p, err := newProcess(o, ctx.Done(), cancel)
	if err == nil && p.ID() != "" {
		p.resumer = newResumer(p, t)
		go p.resumer.run(ctx, o)
	}
	return p, err
}
