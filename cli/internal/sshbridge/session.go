package sshbridge

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"github.com/openshell/openshell/internal/lazyregexp"
	"github.com/openshell/openshell/internal/safetext"
	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
	openshell "github.com/openshell/openshell/sdk/go"
)

const (
	// failed is the status by which ssh itself says that it could not run a command.
	failed       = 255
	maxVariables = 32
	// throughShell reads no profile, as under sshd: one that prints would break rsync and scp.
	throughShell = `exec "${SHELL:-/bin/sh}" -c "$1"`
	loginShell   = `exec "${SHELL:-/bin/sh}" -l`
)

// passed are the only variables that go in, so that a broad SendEnv gives the workload nothing by accident.
var passed = lazyregexp.New(`^(LANG|LC_[A-Z]+|COLORTERM|NO_COLOR)$`)

// signals has Linux's numbers for the names of RFC 4254, section 6.10.
var signals = map[string]int{"HUP": 1, "INT": 2, "QUIT": 3, "ILL": 4, "ABRT": 6, "FPE": 8, "KILL": 9, "USR1": 10, "SEGV": 11, "USR2": 12, "PIPE": 13, "ALRM": 14, "TERM": 15}

type session struct {
	Bridge
	channel ssh.Channel
	command openshell.Command
	begun   bool
	// process is nil until it has begun, and if that failed.
	process    *openshell.Process
	readerGone atomic.Bool
}

// serveSession hangs the command up when the client closes the channel.
func (b Bridge) serveSession(ctx context.Context, offer ssh.NewChannel) {
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &session{Bridge: b, channel: channel, command: openshell.Command{Env: map[string]string{}}}
	for request := range requests {
		start := s.starter(request)
		_ = request.Reply(start != nil || s.adjust(request), nil) // if the client has gone, the requests end
		if start == nil {
			continue
		}
		s.begun = true
		if s.process, err = start(ctx); err != nil {
			s.end(nil, err)
		} else {
			go s.relay()
		}
	}
}

// starter returns nil unless the request is one to begin.
func (s *session) starter(request *ssh.Request) func(ctx context.Context) (*openshell.Process, error) {
	var given struct{ Text string }
	switch {
	case s.begun:
		return nil
	case request.Type == "shell" && s.command.Terminal != nil:
	case request.Type == "shell":
		s.command.Args = []string{"/bin/sh", "-c", loginShell}
	case request.Type == "exec" && ssh.Unmarshal(request.Payload, &given) == nil:
		s.command.Args = []string{"/bin/sh", "-c", throughShell, "sh", given.Text}
	case request.Type == "subsystem" && ssh.Unmarshal(request.Payload, &given) == nil && given.Text == "sftp":
		return s.Sandbox.SFTP
	default:
		return nil
	}
	return func(ctx context.Context) (*openshell.Process, error) {
		return s.Sandbox.Spawn(ctx, s.command)
	}
}

// adjust reports whether it has done what any other request asks.
func (s *session) adjust(request *ssh.Request) bool {
	holds := func(fields any) bool { return ssh.Unmarshal(request.Payload, fields) == nil }
	switch request.Type {
	case "pty-req":
		var pty struct {
			Type                         string
			Columns, Rows, Width, Height uint32
			Modes                        string
		}
		if !s.begun && holds(&pty) {
			s.command.Terminal = &processv1.Terminal{Type: safetext.Line(pty.Type), Size: &processv1.WindowSize{Rows: pty.Rows, Columns: pty.Columns}}
			return true
		}
	case "env":
		var variable struct{ Name, Value string }
		if !s.begun && holds(&variable) && passed.MatchString(variable.Name) && len(s.command.Env) < maxVariables {
			s.command.Env[variable.Name] = safetext.Line(variable.Value)
			return true
		}
	case "window-change":
		var size struct{ Columns, Rows, Width, Height uint32 }
		return s.process != nil && holds(&size) && s.process.Resize(&processv1.WindowSize{Rows: size.Rows, Columns: size.Columns}) == nil
	case "signal":
		var signal struct{ Name string }
		return s.process != nil && holds(&signal) && signals[signal.Name] != 0 && s.process.Signal(signals[signal.Name]) == nil
	case "eow@openssh.com":
		s.readerGone.Store(true)
		return true
	}
	return false
}

func (s *session) relay() {
	go func() {
		if _, err := io.Copy(s.process, s.channel); err == nil {
			_ = s.process.CloseStdin() // Wait tells of a broken stream
		}
	}()
	s.end(s.process.Wait(s, s.channel.Stderr()))
}

// Write passes on standard output, or does what a pipe without a reader would.
func (s *session) Write(data []byte) (int, error) {
	if s.readerGone.Load() {
		return len(data), s.process.Signal(signals["PIPE"])
	}
	return s.channel.Write(data)
}

func (s *session) end(exit *processv1.Exit, err error) {
	status := struct{ Code uint32 }{uint32(exit.GetCode())}
	if err != nil {
		status.Code = failed
		fmt.Fprintf(s.channel.Stderr(), "openshell: %s\r\n", safetext.Line(err.Error()))
	}
	// These fail only if the client has gone.
	_, _ = s.channel.SendRequest("exit-status", false, ssh.Marshal(status))
	_ = s.channel.CloseWrite()
	s.channel.Close()
}
