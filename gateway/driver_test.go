package gateway

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"google.golang.org/grpc"

	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

// monitor is a lock whose holders' changes can be waited for.
type monitor struct {
	ctx     context.Context
	mu      sync.Mutex
	changed chan struct{}
}

func (m *monitor) do(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

func (m *monitor) awaitWithin(ctx context.Context, condition func() bool) error {
	for {
		m.mu.Lock()
		if m.changed == nil {
			m.changed = make(chan struct{})
		}
		met, changed := condition(), m.changed
		m.mu.Unlock()
		if met {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (m *monitor) await(condition func() bool) {
	if err := m.awaitWithin(m.ctx, condition); err != nil {
		panic(err)
	}
}

// script says how the driver and its supervisors misbehave.
type script struct {
	refuse, failStart, failDelete error
	// hangStart and hangDelete do their work and never answer.
	hangStart, hangDelete bool
	// away supervisors do not connect; deaf ones ignore Shutdown and FlushEvents; slow ones load nothing.
	away, deaf, slow bool
	// mute watches say nothing after their first message.
	mute bool
	// failure is reported instead of readiness.
	failure string
}

// scriptedDriver follows the driver contract, and runs a scripted supervisor for each sandbox.
// One lock covers it and them.
type scriptedDriver struct {
	driverv1.UnimplementedDriverServiceServer
	monitor
	script
	instances   map[string]*driverv1.Instance
	supervisors map[string]*scriptedSupervisor
	starts      int
	// authority is the file by which supervisors trust a shared gateway.
	authority string
	running   sync.WaitGroup
}

func newScriptedDriver(ctx context.Context) *scriptedDriver {
	return &scriptedDriver{monitor: monitor{ctx: ctx}, instances: map[string]*driverv1.Instance{}, supervisors: map[string]*scriptedSupervisor{}}
}

func (d *scriptedDriver) follow(s script) { d.do(func() { d.script = s }) }

func (d *scriptedDriver) supervisor(uid string) (s *scriptedSupervisor) {
	d.await(func() bool { s = d.supervisors[uid]; return s != nil })
	return s
}

func (d *scriptedDriver) counts() (counts [2]int) {
	d.do(func() { counts = [2]int{len(d.instances), d.starts} })
	return counts
}

func (d *scriptedDriver) GetCapabilities(context.Context, *driverv1.GetCapabilitiesRequest) (*driverv1.Capabilities, error) {
	return &driverv1.Capabilities{Name: "scripted", Mounts: true, Home: "/sandbox"}, nil
}

func (d *scriptedDriver) ValidateSandbox(context.Context, *driverv1.ValidateSandboxRequest) (_ *driverv1.ValidateSandboxResponse, err error) {
	d.do(func() { err = d.refuse })
	return &driverv1.ValidateSandboxResponse{}, err
}

func (d *scriptedDriver) StartSandbox(ctx context.Context, request *driverv1.StartSandboxRequest) (instance *driverv1.Instance, err error) {
	uid, hang := request.GetSpec().GetUid(), false
	d.do(func() {
		if err, hang = d.failStart, d.hangStart; err == nil && d.instances[uid].GetGeneration() < request.GetGeneration() {
			d.end(uid, "")
			d.starts++
			d.instances[uid] = &driverv1.Instance{Uid: uid, Generation: request.GetGeneration(), Running: true, Limits: &driverv1.Limits{Processes: 99}}
			d.supervisors[uid] = startSupervisor(d, request)
		}
		instance = d.instances[uid]
	})
	if hang {
		<-ctx.Done()
	}
	return instance, cmp.Or(err, ctx.Err())
}

// end is called with the lock held.
func (d *scriptedDriver) end(uid, message string) {
	if instance := d.instances[uid]; instance.GetRunning() {
		d.supervisors[uid].kill()
		d.instances[uid] = &driverv1.Instance{Uid: uid, Generation: instance.GetGeneration(), Message: message}
	}
}

func (d *scriptedDriver) StopSandbox(_ context.Context, request *driverv1.StopSandboxRequest) (*driverv1.StopSandboxResponse, error) {
	d.do(func() { d.end(request.GetUid(), "") })
	return &driverv1.StopSandboxResponse{}, nil
}

func (d *scriptedDriver) DeleteSandbox(ctx context.Context, request *driverv1.DeleteSandboxRequest) (_ *driverv1.DeleteSandboxResponse, err error) {
	hang := false
	d.do(func() {
		if err, hang = d.failDelete, d.hangDelete; err == nil {
			d.end(request.GetUid(), "")
			delete(d.instances, request.GetUid())
		}
	})
	if hang {
		<-ctx.Done()
	}
	return &driverv1.DeleteSandboxResponse{}, cmp.Or(err, ctx.Err())
}

func (d *scriptedDriver) ListSandboxes(context.Context, *driverv1.ListSandboxesRequest) (*driverv1.ListSandboxesResponse, error) {
	response := &driverv1.ListSandboxesResponse{}
	d.do(func() { response.Instances = slices.Collect(maps.Values(d.instances)) })
	return response, nil
}

func (d *scriptedDriver) WatchSandboxes(_ *driverv1.WatchSandboxesRequest, stream grpc.ServerStreamingServer[driverv1.WatchSandboxesResponse]) error {
	var sent map[string]*driverv1.Instance
	for {
		message := &driverv1.WatchSandboxesResponse{}
		err := d.awaitWithin(stream.Context(), func() bool {
			if sent != nil && (d.mute || maps.Equal(sent, d.instances)) {
				return false
			}
			for uid := range sent {
				if d.instances[uid] == nil {
					message.DeletedUids = append(message.DeletedUids, uid)
				}
			}
			sent, message.Instances = maps.Clone(d.instances), slices.Collect(maps.Values(d.instances))
			return true
		})
		if err == nil {
			err = stream.Send(message)
		}
		if err != nil {
			return err
		}
	}
}
