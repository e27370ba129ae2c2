package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/zstd"
)

const (
	modelsLastWord = "All steps are done."
	// codexTool takes JavaScript, where the others take JSON.
	codexTool = "exec"
)

// model stands in for a model's API, in Anthropic's and in OpenAI's dialect. It asks the agent's
// shell tool for one command after another, and streams each reply in pieces.
type model struct {
	t        *testing.T
	commands []string

	mu sync.Mutex
	// keys are those that the requests for replies carried, and bodies all that the agent sent.
	keys   []string
	bodies strings.Builder
}

type object = map[string]any

func (w *world) serveModel(commands []string, hosts ...string) *model {
	m := &model{t: w.t, commands: commands}
	for _, host := range hosts {
		w.serve(host, m.ServeHTTP)
	}
	return m
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	anthropic := strings.HasSuffix(r.URL.Path, "/v1/messages")
	switch {
	case r.Header.Get("Upgrade") != "":
		http.Error(w, "use POST", http.StatusUpgradeRequired)
		return
	case strings.HasSuffix(r.URL.Path, "/accounts/check"):
		fmt.Fprint(w, `{"accounts": [{"id": "account-7", "workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT"}]}`)
		return
	case !anthropic && !strings.HasSuffix(r.URL.Path, "/responses"):
		http.NotFound(w, r)
		return
	}
	body = unpacked(m.t, r.Header.Get("Content-Encoding"), body)
	m.mu.Lock()
	m.keys = append(m.keys, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")+r.Header.Get("X-Api-Key"))
	m.bodies.Write(body)
	m.mu.Unlock()

	text := string(body)
	step := strings.Count(text, `"type":"tool_result"`) + strings.Count(text, `_call_output"`)
	var tool, arguments string
	for name, form := range map[string]string{"Bash": `{"command": %s}`, "bash": `{"command": %s}`, codexTool: `text(await tools.exec_command({cmd: %s}))`} {
		if step < len(m.commands) && strings.Contains(text, `"name":"`+name+`"`) {
			command, _ := json.Marshal(m.commands[step])
			tool, arguments = name, fmt.Sprintf(form, command)
		}
	}
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(kind string, event object) {
		event["type"] = kind
		data, _ := json.Marshal(event)
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", kind, data)
		_ = http.NewResponseController(w).Flush()
	}
	if id := fmt.Sprint("call_", step); anthropic {
		streamMessage(send, id, tool, arguments)
	} else {
		streamResponse(send, id, tool, arguments)
	}
}

func pieces(text string) []string { return strings.SplitAfter(text, " ") }

func streamMessage(send func(string, object), id, tool, arguments string) {
	usage := object{"input_tokens": 10, "output_tokens": 10}
	send("message_start", object{"message": object{"id": "msg_" + id, "type": "message", "role": "assistant", "model": "stand-in", "content": []any{}, "usage": usage}})
	block, kind, field, text, stop := object{"type": "text", "text": ""}, "text_delta", "text", modelsLastWord, "end_turn"
	if tool != "" {
		block, kind, field, text, stop = object{"type": "tool_use", "id": id, "name": tool, "input": object{}}, "input_json_delta", "partial_json", arguments, "tool_use"
	}
	send("content_block_start", object{"index": 0, "content_block": block})
	for _, piece := range pieces(text) {
		send("content_block_delta", object{"index": 0, "delta": object{"type": kind, field: piece}})
	}
	send("content_block_stop", object{"index": 0})
	send("message_delta", object{"delta": object{"stop_reason": stop}, "usage": usage})
	send("message_stop", object{})
}

func streamResponse(send func(string, object), id, tool, arguments string) {
	send("response.created", object{"response": object{"id": "resp_" + id, "created_at": 1, "model": "stand-in"}})
	item, kind, text := object{"type": "message", "id": "msg_" + id, "role": "assistant", "content": []any{}}, "response.output_text.delta", modelsLastWord
	if tool == codexTool {
		item, kind, text = object{"type": "custom_tool_call", "id": "ctc_" + id, "call_id": id, "name": tool, "input": arguments}, "response.custom_tool_call_input.delta", arguments
	} else if tool != "" {
		item, kind, text = object{"type": "function_call", "id": "fc_" + id, "call_id": id, "name": tool, "arguments": ""}, "response.function_call_arguments.delta", arguments
	}
	send("response.output_item.added", object{"output_index": 0, "item": item})
	for _, piece := range pieces(text) {
		send(kind, object{"output_index": 0, "content_index": 0, "item_id": item["id"], "delta": piece})
	}
	if item["status"] = "completed"; tool != "" {
		item["arguments"] = arguments
	} else {
		item["content"] = []object{{"type": "output_text", "text": text, "annotations": []any{}}}
	}
	send("response.output_item.done", object{"output_index": 0, "item": item})
	send("response.completed", object{"response": object{"id": "resp_" + id, "usage": object{"input_tokens": 10, "output_tokens": 10, "total_tokens": 20}}})
}

// heard returns all that the agent has sent since the last call, having checked that it came with that key alone.
func (m *model) heard(key string) string {
	m.t.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	if keys := slices.Compact(m.keys); !slices.Equal(keys, []string{key}) {
		m.t.Fatalf("the model got the keys %q, want %q", keys, key)
	}
	defer m.bodies.Reset()
	m.keys = nil
	return m.bodies.String()
}

func unpacked(t *testing.T, encoding string, body []byte) []byte {
	if encoding != "zstd" {
		return body
	}
	decoder, _ := zstd.NewReader(nil)
	defer decoder.Close()
	body, err := decoder.DecodeAll(body, nil)
	if err != nil {
		t.Error(err)
	}
	return body
}
