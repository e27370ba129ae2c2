package lifecycle

import (
	"maps"
	"slices"
	"sync"

	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/token"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

// instances mirrors what one driver holds.
type instances struct {
	mu    sync.Mutex
	byUID map[string]*driverv1.Instance
	// started holds the uids whose start returned after the current watch was opened,
	// until its first message, which may be older and must not erase them.
	started map[string]bool
	// waiting is nil once the driver has first been heard. Until then it holds the uids that were asked about.
	waiting map[string]bool
}

func newInstances() *instances {
	return &instances{byUID: map[string]*driverv1.Instance{}, waiting: map[string]bool{}}
}

// mayRun is false only if the driver has said that the generation has no processes.
func (in *instances) mayRun(run token.Subject) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if instance := in.byUID[run.SandboxUID]; instance.GetGeneration() == run.Generation {
		return instance.GetRunning()
	}
	if in.waiting != nil {
		in.waiting[run.SandboxUID] = true
	}
	return in.waiting != nil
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
		for uid := range in.waiting {
			topics = append(topics, store.SandboxTopic(uid))
		}
		in.started, in.waiting = nil, nil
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

func (in *instances) all() []*driverv1.Instance {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Collect(maps.Values(in.byUID))
}
