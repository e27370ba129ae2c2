package payload

import (
	"errors"
	"net/http"
	"strings"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/gate"
)

func readCalls(m *gate.Message, r Request) error {
	if r.Method != http.MethodPost {
		return errors.New("its method must be POST")
	}
	if inURL, err := queryParameters(r.Query, "method", "params"); err != nil || len(inURL) > 0 {
		return errors.New("it names a call both in its URL and in its body")
	}
	frames, batch, err := jsonBody(r)
	if err != nil {
		return err
	}
	m.Batch = batch
	for _, frame := range frames {
		call, err := readCall(frame, m.Protocol == policy.MCP)
		if err != nil {
			return err
		}
		m.Calls = append(m.Calls, call)
	}
	return nil
}

func readCall(frame object, mcp bool) (call gate.Call, err error) {
	if version, err := member[string](frame, "jsonrpc"); err != nil || version != "2.0" {
		return call, errors.New(`each frame needs "jsonrpc": "2.0"`)
	}
	if call.Method, err = member[string](frame, "method"); err != nil {
		return call, err
	}
	_, hasMethod := frame["method"]
	_, hasResult := frame["result"]
	_, hasError := frame["error"]
	if hasMethod == (hasResult || hasError) || hasMethod && call.Method == "" {
		return call, errors.New("each frame needs either a method, or a result or an error")
	}
	if !mcp || call.Method != "tools/call" {
		return call, nil
	}
	params, err := member[object](frame, "params")
	if err == nil {
		call.Tool, err = member[string](params, "name")
	}
	if err == nil && call.Tool == "" {
		err = errors.New("tools/call needs params.name")
	}
	return call, err
}

func readMCP(m *gate.Message, r Request) error {
	for _, name := range []string{"Mcp-Protocol-Version", "Mcp-Method", "Mcp-Name"} {
		if len(r.Header[name]) > 1 {
			return errors.New("it repeats the header " + name)
		}
	}
	m.Version = r.Header.Get("Mcp-Protocol-Version")
	listens := r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/event-stream")
	endsSession := r.Method == http.MethodDelete && r.Header.Get("Mcp-Session-Id") != ""
	if (listens || endsSession) && len(r.Body) == 0 {
		return nil
	}
	if r.Method != http.MethodPost {
		return errors.New("its method must be POST, GET with Accept: text/event-stream, or DELETE with Mcp-Session-Id")
	}
	if err := readCalls(m, r); err != nil {
		return err
	}
	// Something in front of the server may route by these, and never read the body.
	method, name := r.Header.Get("Mcp-Method"), r.Header.Get("Mcp-Name")
	for _, call := range m.Calls {
		if method != "" && method != call.Method || name != "" && call.Tool != "" && name != call.Tool {
			return errors.New("its Mcp-Method or Mcp-Name header differs from its body")
		}
	}
	return nil
}
