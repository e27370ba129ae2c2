package e2e

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// A window is an interactive shell in a real terminal.
type window struct {
	*world
	socket string
}

func (w *world) window() window {
	w.t.Helper()
	w.Env = append(w.Env, "SHELL=/bin/sh")
	win := window{w, w.Home + "/tmux.sock"}
	win.tmux("-f", "/dev/null", "new-session", "-d", "-x", "110", "-y", "40", "env PS1='outside> ' COLORTERM=truecolor bash --norc")
	w.t.Cleanup(func() { _ = exec.Command(need(w.t, "tmux"), "-S", win.socket, "kill-server").Run() })
	win.shows(`outside> ?$`)
	return win
}

func (w window) tmux(args ...string) string {
	w.t.Helper()
	return w.finish(w.Command(w.ctx, need(w.t, "tmux"), append([]string{"-u", "-S", w.socket}, args...)...)).ok().stdout
}

func (w window) press(keys ...string) {
	w.t.Helper()
	w.tmux(append([]string{"send-keys"}, keys...)...)
}

func (w window) enter(line string) { w.t.Helper(); w.press(line, "Enter") }

// shows waits for a pattern, in which $ is the end of what is on the screen.
func (w window) shows(pattern string, flags ...string) {
	w.t.Helper()
	screen, seen := "", false
	defer func() {
		if !seen {
			w.t.Logf("the screen was:\n%s", screen)
		}
	}()
	w.eventually("the screen shows "+pattern, func() bool {
		screen = strings.TrimRight(w.tmux(append([]string{"capture-pane", "-p"}, flags...)...), "\n")
		seen = regexp.MustCompile(pattern).MatchString(screen)
		return seen
	})
}

func TestCtrlZSuspendsTheRun(t *testing.T) {
	w := newWorld(t)
	w.write("count.sh", `echo started; read -r word; echo "got $word"; until test -e go; do sleep 0.02; done; touch done; read -r word; stty size`)
	win := w.window()
	win.enter("openshell run -- sh count.sh")
	win.shows(`started$`)
	win.press("C-z")
	win.shows(`Stopped +openshell run -- sh count.sh\noutside>$`)
	win.enter("fg")
	win.shows(`fg\nopenshell run -- sh count.sh$`)
	win.enter("one")
	win.shows(`got one$`)

	// It goes on in the background, and learns of a change of size that it missed.
	win.press("C-z")
	win.shows(`got one\n(.*\n)+outside>$`)
	win.tmux("resize-window", "-x", "90", "-y", "30")
	win.enter("touch go; bg; until test -e done; do sleep 0.02; done; fg")
	win.shows(`&\nopenshell run -- sh count.sh$`)
	w.eventually("the terminal is raw again", func() bool {
		return strings.Contains(w.host("stty -a -F "+win.tmux("display", "-p", "#{pane_tty}")).stdout, "-icanon")
	})
	win.enter("two")
	win.shows(`30 90\noutside>$`)

	win.enter("clear; openshell run -- sh count.sh")
	win.shows(`started$`)
	win.press("C-z")
	win.shows(`Stopped.*\noutside>$`)
	win.enter("kill %1")
	w.eventually("the run is gone", func() bool { return strings.Contains(w.openshell("sandbox", "list").stdout, "No sandboxes") })
}

func TestRealAgentInATerminal(t *testing.T) {
	w := newDeveloper(t)
	m := w.serveModel(nil, "api.anthropic.com")
	w.Env = append(w.Env, "ANTHROPIC_API_KEY="+agentKey)
	win := w.window()
	win.enter("openshell run --agent claude-code -- --version")
	win.shows(`Create it from .*\[y/N\]$`)
	win.enter("y")
	win.shows(`Claude Code\)\noutside>$`)
	// Its question about trusting the folder ignores an answer that comes too soon.
	w.runs(`sed -i "s|^{|{\"projects\": {\"$PWD\": {\"hasTrustDialogAccepted\": true}},|" ~/.claude.json`).ok()
	win.enter("clear; openshell run --agent claude-code")
	rule := func(width string) string { return `(?m)^─{` + width + `}$` }
	win.shows(rule("110"))
	win.shows(`\x1b\[38;2;\d+;\d+;\d+m`, "-e")

	win.tmux("resize-window", "-x", "80", "-y", "40")
	win.shows(rule("80"))

	// Pasted lines are one message, not two.
	win.tmux("set-buffer", "first é line\nsecond line")
	win.tmux("paste-buffer", "-p")
	win.shows(`first é line\n +second line`)
	win.press("Enter")
	win.shows(modelsLastWord)
	result{t: t, stdout: m.heard(agentKey)}.says(`first é line\nsecond line`)

	win.press("C-z")
	win.shows(`(?s)suspended.*Stopped +openshell run --agent claude-code\noutside>$`)
	win.enter("echo $((6*7))")
	win.shows(`42\noutside>$`)
	win.enter("clear; fg")
	win.shows(rule("80"))

	win.press("half a thought")
	win.shows(`half a thought`)
	win.press("C-c")
	win.shows(`─\n❯\pZ*\n─`)
	win.press("C-c", "C-c")
	win.shows(`outside>$`)
	win.enter("stty -a | grep -c ' icanon'")
	win.shows(`1\noutside>$`)
	w.openshell("sandbox", "list").says("No sandboxes")
}
