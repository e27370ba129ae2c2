// Package feed serves the list and the watch of the driver contract.
package feed

import (
	"maps"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

// maxBacklog bounds the sandboxes whose news one watcher has yet to read. A watcher
// that falls further behind is dropped, and starts again from a full list.
const maxBacklog = 10_000

// Feed holds the latest state of every instance, and tells watchers which have changed.
type Feed struct {
	mu        sync.Mutex
	instances map[string]*driverv1.Instance
	watchers  map[*watcher]bool
}

// New returns a feed with no instance.
func New() *Feed {
	return &Feed{instances: map[string]*driverv1.Instance{}, watchers: map[*watcher]bool{}}
}

// List returns every instance.
func (f *Feed) List() *driverv1.ListSandboxesResponse {
	f.mu.Lock()
	defer f.mu.Unlock()
	return &driverv1.ListSandboxesResponse{Instances: f.describe(slices.Sorted(maps.Keys(f.instances))).GetInstances()}
}

type watcher struct {
	changed map[string]bool
	lagged  bool
	wake    chan struct{}
}

// Publish takes nil for a sandbox that was deleted. It never waits for a watcher.
func (f *Feed) Publish(uid string, instance *driverv1.Instance) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if instance == nil {
		delete(f.instances, uid)
	} else {
		f.instances[uid] = instance
	}
	for w := range f.watchers {
		if len(w.changed) < maxBacklog {
			w.changed[uid] = true
		} else {
			w.lagged = true
		}
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}

func (f *Feed) subscribe() (*watcher, *driverv1.WatchSandboxesResponse) {
	f.mu.Lock()
	defer f.mu.Unlock()
	w := &watcher{changed: map[string]bool{}, wake: make(chan struct{}, 1)}
	f.watchers[w] = true
	return w, f.describe(slices.Sorted(maps.Keys(f.instances)))
}

func (f *Feed) unsubscribe(w *watcher) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.watchers, w)
}

// news is nil if there is none.
func (f *Feed) news(w *watcher) (*driverv1.WatchSandboxesResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if w.lagged {
		return nil, status.Error(codes.ResourceExhausted, "this watcher fell too far behind; watch again")
	}
	if len(w.changed) == 0 {
		return nil, nil
	}
	defer clear(w.changed)
	return f.describe(slices.Sorted(maps.Keys(w.changed))), nil
}

func (f *Feed) describe(uids []string) *driverv1.WatchSandboxesResponse {
	var message driverv1.WatchSandboxesResponse
	for _, uid := range uids {
		if instance := f.instances[uid]; instance != nil {
			message.Instances = append(message.Instances, instance)
		} else {
			message.DeletedUids = append(message.DeletedUids, uid)
		}
	}
	return &message
}

// Watch serves a stream until it or the driver is closed. Of quick changes to one sandbox, a
// watcher may see only the last.
func (f *Feed) Watch(stream grpc.ServerStreamingServer[driverv1.WatchSandboxesResponse], closed <-chan struct{}) error {
	w, message := f.subscribe()
	defer f.unsubscribe(w)
	for {
		if message != nil {
			if err := stream.Send(message); err != nil {
				return err
			}
		}
		select {
		case <-w.wake:
		case <-stream.Context().Done():
			return status.FromContextError(stream.Context().Err()).Err()
		case <-closed:
			return status.Error(codes.Unavailable, "the driver is shutting down")
		}
		var err error
		if message, err = f.news(w); err != nil {
			return err
		}
	}
}
