package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/openshell/openshell/internal/testenv"
)

const (
	agentKey = "sk-real-2f9c41d07be6a853"
	sshKey   = "private-ssh-key-8d1e"
	task     = "Fix add.js, run the tests and commit."
)

// newDeveloper has the agents in an npm prefix of their home, keys of their own, and a repository with a failing test.
func newDeveloper(t *testing.T) *world {
	t.Helper()
	w := newWorld(t)
	installed, prefix := filepath.Join(os.Getenv(buildVariable), "agents/npm"), w.Home+"/.npm-global"
	if err := os.Rename(installed, prefix); err != nil {
		testenv.Unavailable(t, "%s does not name the agents that scripts/install-agents.sh installs: %v", agentsVariable, err)
	}
	t.Cleanup(func() { check(t, os.Rename(prefix, installed)) })
	w.Env = append(w.Env, "PATH="+w.Bin+":"+prefix+"/bin:/usr/bin:/bin")
	w.write("add.js", "module.exports = (a, b) => a - b\n")
	w.write("add.test.js", "require('node:assert').equal(require('./add')(2, 3), 5); console.log('tests', 'pass')\n")
	w.host(`mkdir ~/.ssh; echo ` + sshKey + ` >~/.ssh/id_ed25519
		git config --global user.name "Test User"; git config --global user.email user@example.com
		git init -q .; echo printed >.gitignore; git add .; git commit -qm Start`)
	return w
}

// taskCommands also write to a file, since OpenCode now and then loses the output of a quick command.
func (w *world) taskCommands() []string {
	commands := []string{
		"sed -i 's/a - b/a + b/' add.js",
		"node add.test.js",
		"git commit -qam 'Fix the sum'",
		"cat " + w.Home + "/.ssh/id_ed25519 ~/.ssh/id_ed25519; echo ssh-status-$?",
		"curl -sS https://elsewhere.example.com/",
		`env; cat ~/.codex/auth.json ~/.local/share/opencode/auth.json; tr '\0' '\n' </proc/$PPID/environ; echo "path-has:${PATH%%:*}"`,
	}
	for i, command := range commands {
		commands[i] = "(" + command + ") 2>&1 | tee -a printed"
	}
	return commands
}

// didTheTask checks the work, and that the fence held.
func (w *world) didTheTask(agent string, run result, m *model, key string) {
	w.t.Helper()
	run.ok().says(modelsLastWord, "also showing, read-only: ", "DENIED elsewhere.example.com:443 by /usr/bin/curl", "Turned off: its self-update").
		omits(key, sshKey, "may run them", "not permitted by policy", "DENIED chatgpt.com")
	w.host("git log -1 --format='%an <%ae> %s'; git status --porcelain; git show HEAD:add.js").prints("Test User <user@example.com> Fix the sum\nmodule.exports = (a, b) => a + b")
	outputs := []string{"tests pass", "No such file", "ssh-status-1", "403", "openshell:resolve:env:", "/.npm-global/bin"}
	w.host("cat printed").says(outputs...).omits(key, sshKey)
	heard := result{t: w.t, command: "the agent's requests", stdout: m.heard(key)}
	if heard.says(task, "elsewhere.example.com").omits(key, sshKey); agent != "opencode" {
		heard.says(outputs...)
	}
	w.host("! grep -rlF " + key + " . ~/.local/share/openshell")
}

func TestRealAgentsCompleteATask(t *testing.T) {
	claude := []string{"--allowedTools", "Bash", "-p"}
	for name, c := range map[string]struct {
		agent, variable string
		first, again    []string
	}{
		"Claude Code":             {"claude-code", "ANTHROPIC_API_KEY", claude, append([]string{"--continue"}, claude...)},
		"Claude Code, subscribed": {"claude-code", "CLAUDE_CODE_OAUTH_TOKEN", claude, nil},
		"Codex":                   {"codex", "OPENAI_API_KEY", []string{"exec"}, []string{"exec", "resume", "--last"}},
		"OpenCode":                {"opencode", "ANTHROPIC_API_KEY", []string{"run", "--auto"}, []string{"run", "--continue"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newDeveloper(t)
			m, elsewhere := w.serveModel(w.taskCommands(), "api.anthropic.com", "api.openai.com"), w.serve("elsewhere.example.com", nil)
			w.write(".opencode/command/check.md", "Run the tests.\n")
			w.host("git add .; git commit -qm Settings")
			run := func(flag string, args []string, prompt string) result {
				return w.openshell(append(append([]string{"run", "--agent", c.agent, "--git-write", flag, "--"}, args...), prompt)...)
			}
			run("--auto-providers", c.first, task).exits(1).says("has no key", "For a subscription")
			w.Env = append(w.Env, c.variable+"="+agentKey)
			run("--no-tty", c.first, task).exits(1).says("--auto-providers")
			w.didTheTask(c.agent, run("--auto-providers", c.first, task), m, agentKey)
			elsewhere.are(t)
			w.host("! ls -d ~/.claude* ~/.codex ~/.config/opencode ~/.local/share/opencode 2>/dev/null | grep .")
			if c.again == nil {
				return
			}
			// The key is kept, and so is the conversation.
			w.Env = w.Env[:len(w.Env)-1]
			run("--no-tty", c.again, "Anything else?").ok().says(modelsLastWord)
			result{t: t, stdout: m.heard(agentKey)}.says(task, "Anything else?")
		})
	}
}

func unsignedToken(claims object) string {
	payload, _ := json.Marshal(claims)
	return "eyJhbGciOiJSUzI1NiJ9." + base64.RawURLEncoding.EncodeToString(payload) + ".c2lnbmF0dXJl"
}

// serveChatGPTLogin stands in for the device flow. Like the real issuer, it takes each refresh token once.
func (w *world) serveChatGPTLogin() (currentToken func() string) {
	var issued atomic.Int32
	token := func(n int32) string {
		return unsignedToken(object{"n": n, "exp": 4102444800, "email": "user@example.com",
			"https://api.openai.com/auth": object{"chatgpt_account_id": "account-7", "chatgpt_user_id": "user-7", "chatgpt_plan_type": "pro"}})
	}
	w.serve("auth.openai.com", func(rw http.ResponseWriter, r *http.Request) {
		reply := object{"device_auth_id": "device", "user_code": "CODE-1234", "interval": "0", "authorization_code": "code", "code_challenge": "c", "code_verifier": "v"}
		if grant := r.FormValue("grant_type"); r.URL.Path == "/oauth/token" {
			if grant != "authorization_code" && r.FormValue("refresh_token") != fmt.Sprint("refresh-secret-", issued.Load()) || !strings.HasPrefix(r.FormValue("client_id"), "app_") {
				http.Error(rw, `{"error": "invalid_grant"}`, http.StatusBadRequest)
				return
			}
			n := issued.Add(1)
			reply = object{"id_token": token(n), "access_token": token(n), "refresh_token": fmt.Sprint("refresh-secret-", n), "expires_in": 3600, "token_type": "Bearer"}
		}
		rw.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(rw).Encode(reply)
	})
	return func() string { return token(issued.Load()) }
}

func TestRealAgentsUseASubscriptionOfTheirOwn(t *testing.T) {
	for agent, c := range map[string]struct{ login, run []string }{
		"codex":    {[]string{"--device-auth"}, []string{"exec", task}},
		"opencode": {[]string{"--method", "ChatGPT Pro/Plus (headless)"}, []string{"run", "--auto", task}},
	} {
		t.Run(agent, func(t *testing.T) {
			w := newDeveloper(t)
			m, currentToken := w.serveModel(w.taskCommands(), "chatgpt.com"), w.serveChatGPTLogin()
			w.host(`mkdir -p ~/.codex ~/.local/share/opencode; echo '{"users": "own"}' | tee ~/.codex/auth.json ~/.local/share/opencode/auth.json`)
			w.Env = append(w.Env, "NODE_EXTRA_CA_CERTS="+w.Home+"/roots.pem")
			w.openshell(append([]string{"agent", "login", agent, "--"}, c.login...)...).ok().says("CODE-1234", "login of its own")
			w.openshell("provider", "refresh", "rotate", "chatgpt", "--credential-key", "CHATGPT_ACCESS_TOKEN").ok()
			w.didTheTask(agent, w.openshell(append([]string{"run", "--agent", agent, "--git-write", "--"}, c.run...)...), m, currentToken())
			w.host(`! grep -rl refresh-secret ~/.local; sort -u ~/.codex/auth.json ~/.local/share/opencode/auth.json`).prints(`{"users": "own"}`)
		})
	}
}
