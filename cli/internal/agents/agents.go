// Package agents knows how to start each coding agent in a sandbox, and where each keeps its settings.
//
// An agent's files are prepared by a script inside the sandbox. Its home is the workload's,
// and a write from outside would follow whatever symlink the last run had left there.
package agents

import (
	"embed"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/openshell/openshell/cli/internal/hostpath"
)

//go:embed launchers
var launchers embed.FS

// An Agent is one that `run --agent` takes.
type Agent struct {
	Name, Title, Command string
	// Package is its name on npm.
	Package string
	// Profiles are those whose keys it can use, the preferred one first.
	Profiles []string
	// TurnedOff says what the launcher turns off.
	TurnedOff string
	// Login is nil if it keeps no tokens in a file.
	Login *Login
	// Subscription says how to use one.
	Subscription string
	// Errands begin the names of hosts that it tries by itself, and works without.
	Errands []string
	// Ignores is set if it cannot start without a .gitignore in this folder of a project, which it writes itself outside a sandbox.
	Ignores string
}

// All are sorted by name.
var All = []Agent{
	{
		Name: "claude-code", Title: "Claude Code", Command: "claude", Package: "@anthropic-ai/claude-code", Profiles: []string{"claude-code"},
		TurnedOff:    "its self-update and telemetry, and its own sandbox, which cannot start inside ours",
		Subscription: "run `claude setup-token`, and export the token as CLAUDE_CODE_OAUTH_TOKEN",
		Errands:      []string{"downloads.claude.ai"},
	},
	{
		Name: "codex", Title: "Codex", Command: "codex", Package: "@openai/codex", Profiles: []string{ChatGPT, "codex", "openai"},
		TurnedOff:    "its self-update, telemetry, plugins and apps, and its own sandbox, which cannot start inside ours",
		Login:        &Login{Args: []string{"login"}, Variable: "CODEX_HOME", File: "auth.json"},
		Subscription: "run `openshell agent login codex`",
		Errands:      []string{"raw.githubusercontent.com"},
	},
	{
		Name: "opencode", Title: "OpenCode", Command: "opencode", Package: "opencode-ai", Profiles: []string{"opencode", "anthropic", ChatGPT, "openai", "openrouter"},
		TurnedOff:    "its self-update, and its downloads of model lists and language servers",
		Login:        &Login{Args: []string{"auth", "login", "--provider", "openai"}, Variable: "XDG_DATA_HOME", File: "opencode/auth.json"},
		Subscription: "run `openshell agent login opencode`",
		Errands:      []string{"registry."},
		Ignores:      ".opencode",
	},
}

// Names returns those of all agents.
func Names() (names []string) {
	for _, agent := range All {
		names = append(names, agent.Name)
	}
	return names
}

// Find takes an agent's name or its command, and returns nil for any other.
func Find(name string) *Agent {
	if i := slices.IndexFunc(All, func(a Agent) bool { return a.Name == name || a.Command == name }); i >= 0 {
		return &All[i]
	}
	return nil
}

// Launch returns the command that prepares the agent's files and then becomes the agent.
func (a *Agent) Launch(args []string) []string {
	if len(args) > 0 && args[0] == a.Command {
		args = args[1:]
	}
	common, _ := launchers.ReadFile("launchers/common.sh")
	own, _ := launchers.ReadFile("launchers/" + a.Name + ".sh")
	return append([]string{"/bin/sh", "-ec", string(common) + string(own), a.Command}, args...)
}

// IsErrand reports whether a connection is the agent's own, and not something that its task needs.
func (a *Agent) IsErrand(executable, host string) bool {
	return strings.HasPrefix(strings.TrimPrefix(filepath.Base(executable), "."), a.Command) &&
		slices.ContainsFunc(a.Errands, func(start string) bool { return strings.HasPrefix(host, start) })
}

// Prepare writes, from folder up to top, what the agent would write into its read-only settings, and returns the new files.
func (a *Agent) Prepare(top, folder string) (written []string) {
	if a.Ignores == "" {
		return nil
	}
	for ; hostpath.Within(top, folder) && folder != "/"; folder = filepath.Dir(folder) {
		// The root keeps a planted link from leading elsewhere.
		root, err := os.OpenRoot(folder)
		if err != nil {
			continue
		}
		if file, err := root.OpenFile(a.Ignores+"/.gitignore", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644); err == nil {
			_, _ = file.WriteString("node_modules\npackage.json\npackage-lock.json\nbun.lock\n.gitignore\n") // an empty one serves too
			file.Close()
			written = append(written, file.Name())
		}
		root.Close()
	}
	return written
}

// Settings returns where the user's own agents keep their configuration and logins.
func Settings(getenv func(string) string, homes []string) (paths []string) {
	for _, home := range homes {
		for _, name := range []string{".claude", ".claude.json", ".codex", ".opencode", ".config/opencode", ".local/share/opencode"} {
			paths = append(paths, filepath.Join(home, name))
		}
	}
	paths = append(paths, getenv("CLAUDE_CONFIG_DIR"), getenv("CODEX_HOME"), getenv("OPENCODE_CONFIG"), getenv("OPENCODE_CONFIG_DIR"))
	for _, base := range []string{"XDG_CONFIG_HOME", "XDG_DATA_HOME"} {
		paths = append(paths, filepath.Join(getenv(base), "opencode"))
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return !filepath.IsAbs(path) })
}
