package rig

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/openshell/openshell/internal/token"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	runtimev1 "github.com/openshell/openshell/proto/openshell/runtime/v1"
)

// The port of a connection selects the test supervisor's verdict. Any other is allowed, and echoes.
const (
	HTTPPort        = 80
	DeniedPort      = 81
	BusyPort        = 82
	UnreachablePort = 83
	UnansweredPort  = 84
)

const (
	// Instance is the secret of the usual supervisor.
	Instance = "first-instance"
	// StandIn is the address of every name.
	StandIn = "203.0.113.7"
	// backlog is more than any test leaves unread.
	backlog = 8192
)

// Workload returns the usual file rules, and the given ones, around a main process that idles.
func Workload(more ...*runtimev1.PathRule) *runtimev1.Workload {
	for _, path := range []string{"/usr", "/bin", "/lib", "/lib64", "/etc", "/proc", "/dev/urandom", ToolsDir} {
		more = append(more, &runtimev1.PathRule{Path: path, Optional: true})
	}
	for _, path := range []string{"/tmp", "/home", "/dev/null", SharedDir} {
		more = append(more, &runtimev1.PathRule{Path: path, Writable: true})
	}
	return &runtimev1.Workload{
		Files: &runtimev1.FileRules{Paths: more}, Workdir: "/home", Main: &processv1.Command{Argv: []string{"cat"}},
	}
}

// A Supervisor is one attachment to a sandbox.
type Supervisor struct {
	*Sandbox
	Confinement *runtimev1.Confinement
	Attempts    chan *runtimev1.ConnectAttempt
	Changes     chan *runtimev1.ProcessChange
	MainExit    chan *processv1.Exit
	// Ended delivers the error with which the stream ended.
	Ended chan error
	// Drop breaks the stream.
	Drop func()

	client  runtimev1.RuntimeServiceClient
	ctx     context.Context
	sending sync.Mutex
	stream  runtimev1.RuntimeService_SuperviseClient
	ports   sync.Map
}

// Start boots a sandbox and attaches to it.
func Start(t *testing.T, workload *runtimev1.Workload) *Supervisor {
	t.Helper()
	return Must(Boot(t, Options{}).Attach(&runtimev1.Setup{Workload: workload}))(t)
}

// Client returns a client, and a context that carries the credentials.
func (s *Sandbox) Client(signed, instance string) (context.Context, runtimev1.RuntimeServiceClient) {
	conn := Must(grpc.NewClient("passthrough:runtime", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return s.Dial("unix") })))(s.t)
	ctx, cancel := context.WithTimeout(s.t.Context(), Limit)
	s.t.Cleanup(func() {
		cancel()
		conn.Close()
	})
	return metadata.AppendToOutgoingContext(token.Attach(ctx, signed), "openshell-instance", instance), runtimev1.NewRuntimeServiceClient(conn)
}

// Token returns a valid token.
func (s *Sandbox) Token() string { return Must(token.Sign(s.Key, token.Channel, Subject))(s.t) }

// Attach opens a Supervise stream and the handoff socket.
func (s *Sandbox) Attach(setup *runtimev1.Setup) (*Supervisor, error) {
	v := &Supervisor{
		Sandbox: s, Attempts: make(chan *runtimev1.ConnectAttempt, backlog), Changes: make(chan *runtimev1.ProcessChange, backlog),
		MainExit: make(chan *processv1.Exit, backlog), Ended: make(chan error, 1),
	}
	v.ctx, v.client = s.Client(s.Token(), Instance)
	ctx, cancel := context.WithCancel(v.ctx)
	v.Drop = cancel
	var err error
	if v.stream, err = v.client.Supervise(ctx); err != nil {
		return nil, err
	}
	v.send(&runtimev1.SuperviseRequest{Message: &runtimev1.SuperviseRequest_Setup{Setup: setup}})
	first, err := v.stream.Recv()
	if err != nil {
		return nil, err
	}
	v.Confinement = first.GetReady().GetConfinement()
	handoff, err := s.Handoff(Instance)
	if err != nil {
		return nil, err
	}
	go v.listen()
	go v.takeConnections(handoff)
	return v, nil
}

// Handoff opens the handoff socket.
func (s *Sandbox) Handoff(instance string) (*net.UnixConn, error) {
	conn, err := s.Dial("unixpacket")
	if err != nil {
		return nil, err
	}
	s.t.Cleanup(func() { conn.Close() })
	if _, err = conn.Write([]byte(instance)); err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	return conn, err
}

func (v *Supervisor) send(request *runtimev1.SuperviseRequest) {
	v.sending.Lock()
	defer v.sending.Unlock()
	_ = v.stream.Send(request) // Recv gives the cause.
}

// Shutdown asks the runtime to end.
func (v *Supervisor) Shutdown(grace time.Duration) {
	v.send(&runtimev1.SuperviseRequest{Message: &runtimev1.SuperviseRequest_Shutdown{Shutdown: &runtimev1.Shutdown{Grace: durationpb.New(grace)}}})
}

func (v *Supervisor) listen() {
	for {
		response, err := v.stream.Recv()
		if err != nil {
			v.Ended <- err
			return
		}
		switch message := response.GetMessage().(type) {
		case *runtimev1.SuperviseResponse_ConnectAttempt:
			v.judge(message.ConnectAttempt)
		case *runtimev1.SuperviseResponse_DnsQuery:
			answer := &runtimev1.DnsMessage{Id: message.DnsQuery.GetId(), Wire: resolve(message.DnsQuery.GetWire())}
			v.send(&runtimev1.SuperviseRequest{Message: &runtimev1.SuperviseRequest_DnsAnswer{DnsAnswer: answer}})
		case *runtimev1.SuperviseResponse_ProcessChange:
			v.Changes <- message.ProcessChange
		case *runtimev1.SuperviseResponse_MainExit:
			v.MainExit <- message.MainExit
		}
	}
}

func (v *Supervisor) judge(attempt *runtimev1.ConnectAttempt) {
	v.Attempts <- attempt
	v.ports.Store(attempt.GetId(), attempt.GetPort())
	verdict := &runtimev1.ConnectVerdict{Id: attempt.GetId(), Outcome: runtimev1.ConnectVerdict_OUTCOME_ALLOWED}
	switch attempt.GetPort() {
	case DeniedPort:
		verdict.Outcome = runtimev1.ConnectVerdict_OUTCOME_DENIED
	case BusyPort:
		verdict.Outcome = runtimev1.ConnectVerdict_OUTCOME_BUSY
	case UnreachablePort:
		verdict.Outcome = runtimev1.ConnectVerdict_OUTCOME_UNREACHABLE
	case UnansweredPort:
		return
	}
	v.send(&runtimev1.SuperviseRequest{Message: &runtimev1.SuperviseRequest_ConnectVerdict{ConnectVerdict: verdict}})
}

func resolve(wire []byte) []byte {
	var query, reply dns.Msg
	if query.Unpack(wire) != nil || len(query.Question) != 1 {
		return nil
	}
	reply.SetReply(&query).RecursionAvailable = true
	if q := query.Question[0]; q.Qtype == dns.TypeA {
		reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.ParseIP(StandIn)}}
	}
	wire, _ = reply.Pack()
	return wire
}

func (v *Supervisor) takeConnections(handoff *net.UnixConn) {
	id, rights := make([]byte, 8), make([]byte, unix.CmsgSpace(4))
	for {
		_, n, _, _, err := handoff.ReadMsgUnix(id, rights)
		if err != nil {
			return
		}
		if messages, _ := unix.ParseSocketControlMessage(rights[:n]); len(messages) == 1 {
			fds, _ := unix.ParseUnixRights(&messages[0])
			port, _ := v.ports.Load(binary.BigEndian.Uint64(id))
			go serve(os.NewFile(uintptr(fds[0]), "connection"), port == uint32(HTTPPort))
		}
	}
}

// serve ignores errors, which the client sees.
func serve(conn *os.File, http bool) {
	defer conn.Close()
	if !http {
		_, _ = io.CopyBuffer(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}, make([]byte, 4096))
		return
	}
	_, _ = conn.Read(make([]byte, 4096))
	_, _ = conn.WriteString("HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello")
}
