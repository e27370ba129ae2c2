package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/openshell/openshell/internal/lazyregexp"
	"github.com/openshell/openshell/internal/ocsf"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	// logAudit is the facility.
	logAudit      = 13
	informational = 6
	hangUpWait    = 20 * time.Millisecond
)

var (
	syslogSeverities = map[auditv1.Severity]int{
		auditv1.Severity_SEVERITY_LOW: 5, auditv1.Severity_SEVERITY_MEDIUM: 4, auditv1.Severity_SEVERITY_HIGH: 3,
		auditv1.Severity_SEVERITY_CRITICAL: 2, auditv1.Severity_SEVERITY_FATAL: 1,
	}
	syslogHost = lazyregexp.New(`^[!-~]{1,255}$`)
)

// syslog sends RFC 5424 messages with octet counting, over TLS (RFC 5425) or TCP (RFC 6587).
type syslog struct {
	address string
	dial    func(ctx context.Context, network, address string) (net.Conn, error)
}

func openSyslog(c Config) (Sink, error) {
	address, err := c.address("tls", "tcp")
	switch {
	case err != nil:
		return nil, err
	case address.Scheme == "tls":
		return syslog{net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "6514")), c.dialTLS}, nil
	}
	return syslog{net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "514")), (&net.Dialer{Timeout: answerTimeout}).DialContext}, nil
}

func appendSyslog(frames []byte, event *auditv1.Event) []byte {
	message := fmt.Appendf(nil, "<%d>1 %s %s openshell - %s - %s", logAudit*8+cmp.Or(syslogSeverities[event.GetSeverity()], informational),
		event.GetTime().AsTime().Format("2006-01-02T15:04:05.000Z"), cmp.Or(syslogHost.FindString(event.GetOrigin().GetHostname()), "-"),
		ocsf.Classes[ocsf.ClassOf(event)].Short, ocsf.Marshal(event))
	return fmt.Appendf(frames, "%d %s", len(message), message)
}

// Send takes a connection of its own. Syslog has no acknowledgement, but a server that closes after we have has read all.
func (s syslog) Send(ctx context.Context, events []*auditv1.Event) error {
	var frames []byte
	for _, event := range events {
		frames = appendSyslog(frames, event)
	}
	conn, err := s.dial(ctx, "tcp", s.address)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := conn.SetDeadline(time.Now().Add(answerTimeout)); err != nil {
		return err
	}
	if _, err := conn.Write(frames); err != nil {
		return err
	}
	if closedEarly(conn) {
		return errors.New("the server hung up before the batch had ended")
	}
	if err := conn.(interface{ CloseWrite() error }).CloseWrite(); err != nil {
		return err
	}
	if n, err := conn.Read(make([]byte, 1)); n > 0 {
		return errors.New("the server answered, which no syslog server does; check the url")
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// closedEarly catches a balancer with no server behind it, whose goodbye would otherwise pass for a receipt.
func closedEarly(conn net.Conn) bool {
	_ = conn.SetReadDeadline(time.Now().Add(hangUpWait))
	defer conn.SetReadDeadline(time.Now().Add(answerTimeout)) //nolint:errcheck // the next read fails too
	_, err := conn.Read(make([]byte, 1))
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

func (syslog) Close() {}
