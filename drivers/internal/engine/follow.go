package engine

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

const (
	// sweepInterval is how late a change is seen if the engine sends no event for it.
	sweepInterval = 15 * time.Second
	// reconnectDelay is how often an engine that is away is looked for.
	reconnectDelay = time.Second
	// supervisorGrace lets a supervisor report its last events once the runtime is gone.
	supervisorGrace = 5 * time.Second
	// maxReviews bounds the sandboxes that are looked into at once.
	maxReviews = 16
	// How much of a log goes into a message.
	tailLines, tailBytes = "5", 4096
)

// follow keeps the records in line with the engine, for as long as the driver is open.
func (d *Driver) follow() {
	for d.ctx.Err() == nil {
		if c, err := d.connect(d.ctx); err == nil {
			d.followEvents(c)
			d.disconnect(c)
		}
		select {
		case <-d.ctx.Done():
		case <-time.After(reconnectDelay):
		}
	}
}

func (d *Driver) followEvents(c *connection) {
	ctx, cancel := context.WithCancel(d.ctx)
	defer cancel()
	// Docker and Podman have their own words for the same two things.
	filters := d.ours().Add("type", "container").Add("event", "die", "died", "destroy", "remove")
	events := c.Events(ctx, client.EventsListOptions{Filters: filters})
	places, due := make(chan struct{}, maxReviews), make(chan string)
	review := func(uid string) {
		places <- struct{}{}
		d.background.Go(func() {
			wait := d.review(c, uid)
			if <-places; wait > 0 {
				time.AfterFunc(wait, func() {
					select {
					case due <- uid:
					case <-ctx.Done():
					}
				})
			}
		})
	}
	sweep := time.NewTimer(0)
	defer sweep.Stop()
	for {
		select {
		case event := <-events.Messages:
			review(event.Actor.Attributes[uidLabel])
		case uid := <-due:
			review(uid)
		case <-sweep.C:
			for uid := range d.suspects(ctx, c) {
				review(uid)
			}
			sweep.Reset(sweepInterval)
		case <-events.Err:
			return
		}
	}
}

// suspects returns the uids, of records and of anything that bears our label, that may be out of line.
func (d *Driver) suspects(ctx context.Context, c *connection) map[string]bool {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	// If either list fails, the records are reviewed all the same.
	containers, _ := c.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: d.ours()})
	volumes, _ := c.VolumeList(ctx, client.VolumeListOptions{Filters: d.ours()})
	uids, alive := map[string]bool{}, map[string]int{}
	for _, uid := range d.sandboxes.uids() {
		uids[uid] = true
	}
	for _, item := range volumes.Items {
		if item.Labels[ownerLabel] == d.StateDir {
			uids[item.Labels[uidLabel]] = true
		}
	}
	for _, item := range containers.Items {
		if item.Labels[ownerLabel] == d.StateDir {
			if uids[item.Labels[uidLabel]] = true; item.State == container.StateRunning {
				alive[item.Labels[uidLabel]]++
			}
		}
	}
	for _, instance := range d.feed.List().GetInstances() {
		if instance.GetRunning() && alive[instance.GetUid()] == 2 {
			delete(uids, instance.GetUid())
		}
	}
	return uids
}

// review returns how soon it has to be repeated, or zero.
func (d *Driver) review(c *connection, uid string) (wait time.Duration) {
	err := d.with(uid, func(s *sandbox, ctx context.Context) (err error) {
		wait, err = s.review(ctx, c)
		return err
	})
	if err != nil && d.ctx.Err() == nil {
		d.Logger.Warn("cannot bring a sandbox in line with the engine", "uid", uid, "error", err)
	}
	return wait
}

func (s *sandbox) review(ctx context.Context, c *connection) (wait time.Duration, err error) {
	switch {
	case !s.stored:
		return 0, s.removeParts(ctx, c)
	case s.record.Deleting:
		return 0, s.delete(ctx)
	}
	if _, err := s.connect(ctx); err != nil {
		return 0, err
	}
	workload, err := c.inspect(ctx, s.name(workloadPart))
	if err != nil {
		return 0, err
	}
	supervisor, err := c.inspect(ctx, s.name(supervisorPart))
	switch {
	case err != nil:
		return 0, err
	case s.record.Stage == starting && s.record.Evidence != nil && isAlive(workload) && isAlive(supervisor):
		return 0, s.noteRunning(c, workload, supervisor)
	case s.record.Stage == starting:
		return 0, s.end(ctx, c, "the driver ended while the sandbox was starting")
	case s.record.Stage == over && (isAlive(workload) || supervisor != nil):
		return 0, s.end(ctx, c, s.record.Message)
	case s.record.Stage == over || isAlive(workload) && isAlive(supervisor):
		return 0, nil
	case isAlive(supervisor):
		if s.graceEnds.IsZero() {
			s.graceEnds = time.Now().Add(supervisorGrace)
		}
		if wait = time.Until(s.graceEnds); wait > 0 {
			return wait, nil
		}
	}
	return 0, s.end(ctx, c, c.explain(ctx, workload, supervisor))
}

// explain says why a generation ended by itself. A supervisor that only followed its runtime has nothing to add.
func (c *connection) explain(ctx context.Context, workload, supervisor *container.InspectResponse) string {
	var causes []string
	if !isAlive(workload) {
		causes = append(causes, "the workload's container "+c.outcome(ctx, workload))
	}
	if !isAlive(supervisor) && (isAlive(workload) || supervisor == nil || supervisor.State.ExitCode != 0) {
		causes = append(causes, "the supervisor's container "+c.outcome(ctx, supervisor))
	}
	return strings.Join(causes, "; ")
}

func (c *connection) outcome(ctx context.Context, ended *container.InspectResponse) string {
	switch {
	case ended == nil || ended.State.Status == container.StateRemoving:
		return "was removed from outside the gateway"
	case ended.State.ExitCode == 0:
		return "has ended"
	case ended.State.OOMKilled:
		return "ran out of memory (raise --memory)"
	}
	outcome := fmt.Sprintf("exited with status %d", ended.State.ExitCode)
	log, err := c.ContainerLogs(ctx, ended.ID, client.ContainerLogsOptions{ShowStderr: true, Tail: tailLines, Since: ended.State.StartedAt})
	if err != nil {
		return outcome
	}
	defer log.Close()
	var tail strings.Builder
	if _, _ = stdcopy.StdCopy(&tail, &tail, io.LimitReader(log, tailBytes)); tail.Len() > 0 {
		outcome += ": " + strings.ReplaceAll(strings.TrimSpace(tail.String()), "\n", " | ")
	}
	return outcome
}
