package local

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

// feed holds the latest state of every instance, and tells watchers which have changed.
type feed struct {
	mu        sync.Mutex
	instances map[string]*driverv1.Instance
	watchers  map[*watcher]bool
}

type watcher struct {
	changed map[string]bool
	lagged  bool
	wake    chan struct{}
}

// publish takes nil for a sandbox that was deleted. It never waits for a watcher.
func (f *feed) publish(uid string, instance *driverv1.Instance) {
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

func (f *feed) subscribe() (*watcher, *driverv1.WatchSandboxesResponse) {
	f.mu.Lock()
	defer f.mu.Unlock()
	w := &watcher{changed: map[string]bool{}, wake: make(chan struct{}, 1)}
	f.watchers[w] = true
	return w, f.describe(slices.Sorted(maps.Keys(f.instances)))
}

func (f *feed) unsubscribe(w *watcher) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.watchers, w)
}

// news is nil if there is none.
func (f *feed) news(w *watcher) (*driverv1.WatchSandboxesResponse, error) {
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

func (f *feed) describe(uids []string) *driverv1.WatchSandboxesResponse {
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

// WatchSandboxes implements the driver contract. Of quick changes to one sandbox, a
// watcher may see only the last.
func (d *Driver) WatchSandboxes(_ *driverv1.WatchSandboxesRequest, stream grpc.ServerStreamingServer[driverv1.WatchSandboxesResponse]) error {
	w, message := d.feed.subscribe()
	defer d.feed.unsubscribe(w)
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
		case <-d.closed:
			return errClosed
		}
		var err error
		if message, err = d.feed.news(w); err != nil {
			return err
		}
	}
}
