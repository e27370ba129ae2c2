package lifecycle

import (
	"maps"
	"slices"
	"sync"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/token"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

// instances mirrors what the driver holds.
type instances struct {
	mu    sync.Mutex
	byUID map[string]*driverv1.Instance
	// started holds the uids whose start returned after the current watch was opened,
	// until its first message, which may be older and must not erase them.
	started map[string]bool
}

// of returns nil if the driver holds nothing of that generation.
func (in *instances) of(run token.Subject) *driverv1.Instance {
	in.mu.Lock()
	defer in.mu.Unlock()
	if instance := in.byUID[run.SandboxUID]; instance.GetGeneration() == run.Generation {
		return instance
	}
	return nil
}

func (in *instances) generation(uid string) int64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.byUID[uid].GetGeneration()
}

// noteStart takes the answer to a start, unless the watch has already said that it ended.
func (in *instances) noteStart(instance *driverv1.Instance) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.byUID[instance.GetUid()].GetGeneration() < instance.GetGeneration() {
		in.byUID[instance.GetUid()] = instance
	}
	if in.started != nil {
		in.started[instance.GetUid()] = true
	}
}

func (in *instances) forget(uid string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.byUID, uid)
}

func (in *instances) expectSnapshot() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.byUID == nil {
		in.byUID = map[string]*driverv1.Instance{}
	}
	in.started = map[string]bool{}
}

// apply takes a message of the watch, and returns the topics of the sandboxes that it may have changed.
func (in *instances) apply(message *driverv1.WatchSandboxesResponse) (topics []string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	gone := message.GetDeletedUids()
	if in.started != nil {
		for uid := range in.byUID {
			if !in.started[uid] {
				gone = append(gone, uid)
			}
		}
		in.started = nil
	}
	for _, uid := range gone {
		delete(in.byUID, uid)
		topics = append(topics, store.SandboxTopic(uid))
	}
	for _, instance := range message.GetInstances() {
		if instance.GetGeneration() >= in.byUID[instance.GetUid()].GetGeneration() {
			in.byUID[instance.GetUid()] = instance
			topics = append(topics, store.SandboxTopic(instance.GetUid()))
		}
	}
	return topics
}

// strays returns the instances that have no record.
func (in *instances) strays(records []*store.Sandbox) []*driverv1.Instance {
	in.mu.Lock()
	defer in.mu.Unlock()
	unknown := maps.Clone(in.byUID)
	for _, sandbox := range records {
		delete(unknown, sandbox.UID())
	}
	return slices.Collect(maps.Values(unknown))
}

type driverWatch = grpc.ServerStreamingClient[driverv1.WatchSandboxesResponse]

// watchDriver opens a watch and takes its first message.
func (r *Reconciler) watchDriver() (driverWatch, error) {
	r.instances.expectSnapshot()
	watch, err := r.Driver.WatchSandboxes(r.ctx, &driverv1.WatchSandboxesRequest{})
	if err != nil {
		return nil, err
	}
	return watch, r.takeFrom(watch)
}

func (r *Reconciler) takeFrom(watch driverWatch) error {
	message, err := watch.Recv()
	if err == nil {
		r.DB.Notify(r.instances.apply(message)...)
	}
	return err
}

// followDriver keeps the mirror current. While the driver is away the mirror stays as it was.
func (r *Reconciler) followDriver(watch driverWatch) {
	var retry backoff
	for {
		err := r.takeFrom(watch)
		if err == nil {
			retry = backoff{}
		}
		for err != nil {
			if r.ctx.Err() == nil {
				r.Logger.Warn("lost the driver's watch; retrying", "error", err)
			}
			if !retry.wait(r.ctx) {
				return
			}
			watch, err = r.watchDriver()
		}
	}
}
