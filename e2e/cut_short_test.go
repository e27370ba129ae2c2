package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAnExecSaysWhatEndedItsSandbox(t *testing.T) {
	w := newWorld(t)
	for verb, hint := range map[string]string{"stop": "hint: sandbox stop was stopped", "delete": "hint: sandbox delete was deleted"} {
		box := w.sandbox("", "--name", verb, "--mount", w.Project+":/project:rw")
		ended := make(chan error)
		go func() {
			w.eventually("the command runs", func() bool {
				_, err := os.Stat(filepath.Join(w.Project, verb))
				return err == nil
			})
			ended <- w.OpenShell(w.ctx, "sandbox", verb, verb).Run()
		}()
		cut := box.sh("touch /project/" + verb + "; exec sleep 3600")
		check(t, <-ended)
		cut.exits(143).says(hint)
	}
	w.sandbox("", "--name", "own").sh("kill $$").exits(143).omits("hint")
	w.sandbox("", "--ttl", "5s").exec("sleep", "3600").exits(143).says("hint: ", "--ttl")
}
