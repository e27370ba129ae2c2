package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
	"github.com/openshell/openshell/supervisor/internal/guard"
	"github.com/openshell/openshell/supervisor/internal/keys"
	"github.com/openshell/openshell/supervisor/internal/payload"
	"github.com/openshell/openshell/supervisor/internal/websocket"
)

// switchProtocols relays a connection that both ends have agreed to upgrade.
func (p *Proxy) switchProtocols(ctx context.Context, c call, response *http.Response) {
	c.account.settle()
	server, writable := response.Body.(io.ReadWriteCloser)
	if asked := upgradeOf(c.r); !writable || asked == "" || !strings.EqualFold(asked, response.Header.Get("Upgrade")) {
		ruling := c.ruling.Fail(guard.CodeUnreachable, errors.New("the server switched to a protocol that was not asked for"))
		p.Guard.Record(ruling)
		c.conn.refuse(c.w, ruling)
		return
	}
	if isWebSocket(c.r) && response.Header.Get("Sec-WebSocket-Extensions") != "" {
		ruling := c.ruling.Fail(guard.CodeUnreachable, errors.New("the server chose a WebSocket extension that was not offered"))
		p.Guard.Record(ruling)
		c.conn.refuse(c.w, ruling)
		return
	}
	c.unwatch()
	client, err := c.conn.takeOver(c.w)
	if err != nil {
		return
	}
	defer c.conn.done()
	client.tally = c.account.Tally
	if c.exchange.Endpoint != nil {
		defer p.Guard.RecordClose(c.account.ruling)
	}
	// A key may have gone out in a message.
	defer func() { c.account.Used(c.keys.Providers()) }()
	var head strings.Builder
	fmt.Fprint(&head, "HTTP/1.1 101 Switching Protocols\r\n")
	_ = response.Header.Write(&head)
	if _, err := io.WriteString(client, head.String()+"\r\n"); err != nil {
		return
	}
	if isWebSocket(c.r) {
		p.relayWebSocket(ctx, c, client, server)
		return
	}
	splice(ctx, client, maskedConn{server, p.maskFor(c).Reader(server)})
}

// takeOver gets the connection back from the HTTP server. The caller must call done.
func (c *httpConn) takeOver(w http.ResponseWriter) (*clientConn, error) {
	_, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	return &clientConn{Conn: c.Conn, ahead: slices.Concat(early, c.ahead)}, nil
}

// maskedConn is an upgraded connection in a protocol that we do not know.
type maskedConn struct {
	io.WriteCloser
	io.Reader
}

func (c maskedConn) CloseWrite() error { return closeWrite(c.WriteCloser) }

// relayWebSocket reads the frames of every WebSocket, so that a later revision can judge its messages.
func (p *Proxy) relayWebSocket(ctx context.Context, c call, client, server io.ReadWriteCloser) {
	judge := &messageJudge{proxy: p, call: c}
	refusal := websocket.Relay{
		Client: client, Server: server, Judge: judge, Budget: p.held,
		Mask: p.maskFor(c),
	}.Run(ctx)
	if refusal != nil && !judge.refused {
		p.Guard.RecordMessage(c.ruling.Refuse("l7-websocket", guard.CodeMalformed, refusal.Reason))
	}
}

// messageJudge puts each of a client's messages to the policy in force.
type messageJudge struct {
	proxy *Proxy
	call  call
	// logged is the last ruling recorded. A run of like ones makes one event, not one a message.
	logged  policy.Decision
	refused bool
}

func (j *messageJudge) Begin(binary bool) (read bool, refusal *websocket.Refusal) {
	ruling, decision := j.call.exchange.JudgeMessage(&gate.Message{Protocol: policy.WebSocket, Binary: binary})
	if decision.NeedsMessage || !binary && !ruling.Denied() && rewritesMessages(decision) {
		return true, nil
	}
	return false, j.record(ruling)
}

func (j *messageJudge) Read(text []byte) ([]byte, *websocket.Refusal) {
	ruling, decision := j.call.exchange.JudgeMessage(&gate.Message{Protocol: policy.WebSocket})
	if decision.NeedsMessage {
		ruling, decision = j.call.exchange.JudgeMessage(payload.ReadGraphQLSocket(text))
	}
	if !ruling.Denied() && rewritesMessages(decision) {
		var err *keys.Error
		if text, err = j.call.keys.Message(text, !policy.IsProviderRule(decision.EndpointRule)); err != nil {
			ruling = j.proxy.refuseKey(ruling, err)
		}
	}
	return text, j.record(ruling)
}

func rewritesMessages(decision gate.RequestDecision) bool {
	return decision.Endpoint != nil && decision.Endpoint.WebSocketCredentialRewrite
}

func (j *messageJudge) record(ruling guard.Ruling) *websocket.Refusal {
	if ruling, _ = j.proxy.Guard.Unrecordable(ruling); ruling.Decision != j.logged {
		j.logged = ruling.Decision
		j.proxy.Guard.RecordMessage(ruling)
	}
	if j.refused = ruling.Denied(); j.refused {
		return &websocket.Refusal{Status: websocket.StatusPolicyViolation, Reason: ruling.Reason}
	}
	return nil
}
