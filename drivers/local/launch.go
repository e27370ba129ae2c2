package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/openshell/openshell/drivers/internal/contract"
	"github.com/openshell/openshell/drivers/internal/layout"
	"github.com/openshell/openshell/drivers/local/internal/evidence"
	"github.com/openshell/openshell/drivers/local/internal/fence"
	"github.com/openshell/openshell/drivers/local/internal/process"
	"github.com/openshell/openshell/drivers/local/internal/state"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

// launchTimeout ends a start that hangs, say on a mount whose server is gone.
const launchTimeout = 30 * time.Second

const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS

// launch starts both halves. Each waits for its input, which is sent only once both
// are on record: if we are killed sooner, they read nothing and exit. A caller who
// gives up does not interrupt it, since the generation could not be started again.
func (s *sandbox) launch(b *blueprint, req *driverv1.StartSandboxRequest) (_ *run, err error) {
	if err := state.Save(s.dir, s.record); err != nil {
		return nil, err
	}
	// The disk works while the fence is built.
	imageKept := sync.OnceValue(func() error { return state.KeepImage(s.dir, req.GetSpec().GetImage()) })
	var keeping sync.WaitGroup
	defer keeping.Wait()
	keeping.Go(func() { _ = imageKept() })
	// Under cgroup v2 this may move us, so it comes before we have children.
	if err := b.group.Create(); err != nil {
		return nil, err
	}
	s.record.Limits = b.group.Limits
	b.plan.MaxProcesses, b.plan.MemoryBytes = b.group.Limits.Processes, b.group.Limits.MemoryBytes
	var stage stage
	var supervisor *process.Process
	var supervisorInput *os.File
	var supervisorErr error
	var supervisorFiles, stageFiles files
	defer func() {
		supervisorFiles.close()
		stageFiles.close()
		for _, half := range []*process.Process{stage.Process, supervisor} {
			if err != nil && half != nil {
				half.Kill()
				<-half.Ended()
			}
		}
	}()
	var both sync.WaitGroup
	both.Go(func() { supervisor, supervisorInput, supervisorErr = s.spawnSupervisor(&supervisorFiles) })
	stage, err = s.spawnStage(b, &stageFiles)
	both.Wait()
	if err := errors.Join(err, supervisorErr); err != nil {
		return nil, err
	}
	deadline := time.Now().Add(launchTimeout)
	if s.record.Evidence, err = evidence.Gather(stage.ID.PID, b.identity.UID, b.identity.GID); err != nil {
		// A stage that has died leaves nothing to read, and how it died is the better explanation.
		stage.plan.Close()
		if failure := stage.await(deadline, s.path(runtimeLog)); failure != nil && !strings.HasPrefix(failure.Error(), fence.NoPlan) {
			err = failure
		}
		return nil, fmt.Errorf("build the fence: %w", err)
	}
	s.record.Runtime, s.record.Supervisor = stage.ID, supervisor.ID
	if err := state.Save(s.dir, s.record); err != nil {
		return nil, err
	}

	bootstrap := proto.CloneOf(req.GetSupervisor())
	bootstrap.ChannelSocket, bootstrap.HandoffSocket = s.path(channelSocket), s.path(handoffSocket)
	bootstrap.SpoolFolder = s.path(spoolDir)
	forSupervisor, errSupervisor := proto.Marshal(bootstrap)
	forRuntime, errRuntime := proto.Marshal(req.GetRuntime())
	plan, errPlan := json.Marshal(b.plan)
	if err := errors.Join(errSupervisor, errRuntime, errPlan); err != nil {
		return nil, err
	}
	if err := errors.Join(send(stage.plan, plan, deadline), send(stage.bootstrap, forRuntime, deadline), send(supervisorInput, forSupervisor, deadline)); err != nil {
		return nil, err
	}
	if err := stage.await(deadline, s.path(runtimeLog)); err != nil {
		return nil, fmt.Errorf("build the fence: %w", err)
	}
	if err := imageKept(); err != nil {
		return nil, fmt.Errorf("record the sandbox's image: %w", err)
	}
	return newRun(stage.Process, supervisor), nil
}

// send is content with a reader that has died: how it died is the better explanation.
func send(pipe *os.File, data []byte, deadline time.Time) error {
	defer pipe.Close()
	if err := pipe.SetWriteDeadline(deadline); err != nil {
		return err
	}
	if _, err := pipe.Write(data); !errors.Is(err, unix.EPIPE) {
		return err
	}
	return nil
}

func (s *sandbox) spawnSupervisor(ours *files) (*process.Process, *os.File, error) {
	var theirs files
	defer theirs.close()
	input := theirs.pipeFrom(ours)
	theirs.open(os.DevNull, os.O_WRONLY)
	theirs.open(s.path(supervisorLog), logFlags)
	if theirs.err != nil {
		return nil, nil, theirs.err
	}
	d := s.driver
	p, err := process.Start(d.program(supervisorProgram), []string{d.program(supervisorProgram)}, d.config.SupervisorEnv, theirs.list, syscall.SysProcAttr{})
	if err != nil {
		return nil, nil, fmt.Errorf("start %s: %w", supervisorProgram, err)
	}
	return p, input, nil
}

// stage is the process that builds the fence and becomes the runtime, with our ends of its pipes.
type stage struct {
	*process.Process
	bootstrap, plan, report *os.File
}

func (s *sandbox) spawnStage(b *blueprint, ours *files) (st stage, err error) {
	if err := s.prepareFolders(b); err != nil {
		return st, err
	}
	// The order here gives each file its number.
	var theirs files
	defer theirs.close()
	theirs.open(os.DevNull, os.O_RDONLY)
	theirs.open(s.path(runtimeLog), logFlags)
	theirs.open(s.path(runtimeLog), logFlags)
	theirs.listen("unix", s.path(channelSocket))
	theirs.listen("unixpacket", s.path(handoffSocket))
	st.bootstrap = theirs.pipeFrom(ours)
	st.plan = theirs.pipeFrom(ours)
	st.report = theirs.pipeTo(ours)
	theirs.add(s.driver.openStageProgram(b.identity))
	for i, step := range b.plan.Steps {
		// The stage opens the rest itself, as only a mount's own namespace can.
		if b.identity.Borrowed && step.Op == layout.Bind && step.Origin != layout.System {
			b.plan.Steps[i].TreeFD = theirs.add(s.driver.openAsRoot(step, b.identity))
		}
	}
	if image := b.plan.Image; image != nil && b.identity.Borrowed {
		image.Files.TreeFD = theirs.add(s.driver.openImageAsRoot(image.Files.Source, b.identity))
		image.Changes.TreeFD = theirs.add(s.driver.openAsRoot(image.Changes, b.identity))
	}
	v2Dir, v1Tasks := b.group.Entrances()
	for _, tasks := range v1Tasks {
		b.plan.CgroupFDs = append(b.plan.CgroupFDs, theirs.open(tasks, os.O_WRONLY))
	}
	if theirs.err != nil {
		return st, theirs.err
	}

	sys := syscall.SysProcAttr{
		Cloneflags:                 namespaces,
		UidMappings:                []syscall.SysProcIDMap{{ContainerID: b.plan.UID, HostID: b.identity.UID, Size: 1}},
		GidMappings:                []syscall.SysProcIDMap{{ContainerID: b.plan.GID, HostID: b.identity.GID, Size: 1}},
		GidMappingsEnableSetgroups: b.identity.Borrowed,
		Credential:                 &syscall.Credential{Uid: uint32(b.plan.UID), Gid: uint32(b.plan.GID), NoSetGroups: !b.identity.Borrowed},
		AmbientCaps:                fence.Capabilities,
	}
	if v2Dir != "" {
		group, err := os.Open(v2Dir)
		if err != nil {
			return st, err
		}
		defer group.Close()
		sys.UseCgroupFD, sys.CgroupFD = true, int(group.Fd())
	}
	st.Process, err = process.Start(fmt.Sprintf("/proc/self/fd/%d", fence.ProgramFD), []string{stageProgram, "fence"}, []string{"GOMAXPROCS=1"}, theirs.list, sys)
	if errors.Is(err, unix.ENOSPC) {
		return st, errors.New("the limit on namespaces is reached; stop a sandbox, or raise user.max_*_namespaces with `sudo sysctl -w`")
	}
	if err != nil {
		return st, fmt.Errorf("start %s in new namespaces: %w", stageProgram, err)
	}
	return st, nil
}

// await returns once the stage has become the runtime, which closes its report.
func (st stage) await(deadline time.Time, log string) error {
	if err := st.report.SetReadDeadline(deadline); err != nil {
		return err
	}
	report, err := io.ReadAll(io.LimitReader(st.report, contract.MaxMessage))
	switch {
	case err != nil:
		return fmt.Errorf("%w; check that every mounted folder answers", err)
	case string(report) == fence.Built:
		return nil
	case len(report) > 0:
		return errors.New(strings.TrimPrefix(string(report), fence.Built))
	}
	st.Kill()
	<-st.Ended()
	return fmt.Errorf("%s %s%s", stageProgram, st.Outcome(), lastLines(log))
}
