package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func (w *world) manual(page string) string {
	w.t.Helper()
	text, err := os.ReadFile(filepath.Join(os.Getenv(buildVariable), page))
	check(w.t, err)
	return string(text)
}

// TestTutorial types the tutorial's commands into one shell. What it shows after a block must be among what that block prints.
func TestTutorial(t *testing.T) {
	w := newDeveloper(t)
	registry := w.serveNpm()
	m := w.serveModel([]string{"npm test; sed -i 's|/ 100|/ 1000|' seconds.js", "echo >>policy.yaml; env; npm test"}, "api.anthropic.com")
	w.write("../hello/.npmrc", "registry=https://"+npmRegistry+"\n")

	// Installing needs the internet. The test's user has both programs already, and `make test-packages` tries the README's way.
	blocks := regexp.MustCompile("(?s)```(sh|text)\n(.*?)```").FindAllStringSubmatch(w.manual("tutorial.md"), -1)
	if install, _, _ := strings.Cut(blocks[0][2], "\n"); !strings.Contains(w.manual("README.md"), "\n"+install+"\n") {
		t.Errorf("the README does not install with %q", install)
	}
	const divider = "--- the next block ---"
	script, shown := "exec 2>&1\n", []string{}
	for _, block := range blocks[1:] {
		if block[1] == "text" {
			shown[len(shown)-1] += block[2]
			continue
		}
		script += regexp.MustCompile(`(?m)^(.*)# fails$`).ReplaceAllString(block[2], "if $1; then exit 1; fi") + "echo '" + divider + "'\n"
		shown = append(shown, "")
	}
	run := w.host(script).says(modelsLastWord)
	printed := strings.Split(run.stdout, divider)
	for i, lines := range shown {
		lines = strings.ReplaceAll(lines, "/usr/bin/node", need(t, "node"))
		step := result{t: t, command: "a block of the tutorial", stdout: printed[i]}.says(strings.Split(lines, "\n")...)
		step.require(strings.Count(printed[i], "DENIED ") == strings.Count(lines, "DENIED "), "want only the denials that the tutorial shows")
	}

	const key = "your-key"
	heard := result{t: t, command: "the agent's requests", stdout: m.heard(key)}
	heard.says("policy.yaml: Read-only", "openshell:resolve:env:", "2m is 120").omits(key)
	registry.lack(t, "GET /left-pad")
}
