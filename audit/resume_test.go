package audit

import (
	"fmt"
	"os"
	"strings"
	"testing"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// restart returns the new service, and the events that it recorded on starting.
func (f fixture) restart(meanwhile func()) (next fixture, news string) {
	must(f, f.Close())
	meanwhile()
	next = start(f.TB, f.config)
	r := &reader{search: newSearch("-", "", &auditv1.Filter{Classes: []uint32{2004, 5019}}), db: next.db}
	events, _, err := r.page(f.Context())
	must(f, err)
	for _, event := range events {
		news += fmt.Sprintln(event.GetFinding().GetType(), event.GetFinding().GetEvidence(), event.GetConfig().GetChanges())
	}
	return next, news
}

func TestEachChangeOfSettingsIsRecordedOnce(t *testing.T) {
	inBothDatabases(t, func(t *testing.T, config Config) {
		const usual = "sandbox_age=720h0m0s sandbox_size=67108864 total_size=1073741824 control_age=8760h0m0s control_size=268435456 checkpoint_every=1m0s"
		const sink, feeding = "sinks: [{name: siem, type: otlp, url: 'https://127.0.0.1:1/secret?secret'}]", usual + " sink=siem,otlp,https://127.0.0.1:1"
		const added, removed = " map[] [before: " + usual + " now: " + feeding + "]\n", " map[] [before: " + feeding + " now: " + usual + "]\n"
		f := start(t, config)
		for _, step := range [][2]string{{"", ""}, {sink, added}, {sink, added}, {"", added + removed}} {
			var news string
			if f, news = f.restart(func() { must(t, os.WriteFile(f.config.File, []byte("version: 1\n"+step[0]), 0o600)) }); news != step[1] {
				t.Errorf("after %q: got %q, want %q", step[0], news, step[1])
			}
		}
	})
}

func TestACutThatASinkKnowsOfAndALostKeyAreFindings(t *testing.T) {
	f := start(t, Config{})
	f.add(from("a", "1"), counting(1, 3, 0))
	f.checkpoint()
	f.exec(`INSERT INTO sinks VALUES ('gone', 50)`)
	const cut = "openshell.audit.trail_cut map[first_record:"
	f, first := f.restart(func() {})
	f, again := f.restart(func() {})
	if !strings.HasPrefix(first, cut) || !strings.HasSuffix(first, " last_record:50] []\n") || again != first {
		t.Errorf("got %q, and then %q", first, again)
	}
	if _, news := f.restart(func() { must(t, os.Remove(f.config.Dir+"/audit-key.json")) }); !strings.HasPrefix(news, first+"openshell.audit.key_changed") {
		t.Errorf("got %q", news)
	}
}
