package e2e

import (
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/openshell/openshell/internal/pgtest"
)

// A release's archives are never changed or removed. scripts/record-release.sh adds the next.
//
//go:embed testdata/stored/*/*.tar.gz
var storedByReleases embed.FS

func TestWhatEachReleaseStoredOpensWhole(t *testing.T) {
	postgres := pgtest.Start(t, "")
	// This version's own keeps the recorder working.
	archives := os.DirFS(recordFixtures(t, postgres))
	if *recordRelease != "" {
		check(t, os.CopyFS(*recordRelease, archives))
	}
	released, err := fs.Sub(storedByReleases, "testdata/stored")
	check(t, err)
	for _, from := range []fs.FS{archives, released} {
		check(t, fs.WalkDir(from, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			archive, err := fs.ReadFile(from, name)
			t.Run(name, func(t *testing.T) { newWorld(t).opensWhole(archive, postgres) })
			return err
		}))
	}
}

func recordFixtures(t *testing.T, postgres *pgtest.Server) (folder string) {
	folder = t.TempDir()
	kinds := []string{"sqlite"}
	if *recordRelease != "" {
		kinds = append(kinds, "postgresql")
	}
	for _, kind := range kinds {
		t.Run("recording "+kind, func(t *testing.T) {
			w := newWorld(t)
			dump := ""
			if kind == "postgresql" {
				for name, url := range w.keepStateIn(postgres) {
					dump += fmt.Sprintf("%s/pg_dump --no-owner --file %s.sql '%s'\n", postgres.Bin, name, url)
				}
			}
			w.storeOneOfEverything(w.Home + "/answers.json")
			w.host("cd; " + dump + "tar -czf " + folder + "/" + kind + ".tar.gz --xattrs --xattrs-include='user.*' --owner=0 --group=0 " +
				"--exclude=./project --exclude=./roots.pem --exclude='*.log' --exclude='*.sock' --exclude='work/work' .")
		})
	}
	return folder
}

// keepStateIn returns the URL of each service's new database.
func (w *world) keepStateIn(postgres *pgtest.Server) map[string]string {
	urls := map[string]string{}
	for name, variable := range map[string]string{"gateway": "OPENSHELL_DB_URL", "audit": "OPENSHELL_AUDIT_DB_URL", "credstore": "OPENSHELL_CREDSTORE_DB_URL"} {
		urls[name] = pgtest.NewDatabase(w.t, postgres.URL)
		w.Env = append(w.Env, variable+"="+urls[name])
	}
	w.Env = append(w.Env, "OPENSHELL_CREDSTORE_KEY_FILE="+w.State+"/credentials.key")
	return urls
}

func (w *world) opensWhole(archive []byte, postgres *pgtest.Server) {
	w.Env = append(w.Env, "TZ=UTC")
	w.host("cd; tar -xzpf " + w.write("stored.tar.gz", string(archive)) + " --xattrs --xattrs-include='user.*'")
	// Or the fixtures would age out of the trail.
	check(w.t, os.WriteFile(w.Home+"/.config/openshell/audit.yaml", []byte("version: 1\nretention: {sandbox_age: 36500d, control_age: 36500d}\n"), 0o600))
	if _, err := os.Stat(filepath.Join(w.Home, "gateway.sql")); err == nil {
		for name, url := range w.keepStateIn(postgres) {
			w.host(fmt.Sprintf("%s/psql --quiet --set ON_ERROR_STOP=1 --file ~/%s.sql '%s'", postgres.Bin, name, url))
		}
	}
	keys, approved, rejected := w.serveKeys(api), w.serve("approved.example.com", nil), w.serve("rejected.example.com", nil)
	box := sandbox{w, "box"}
	w.eventually("the gateway has seen that box no longer runs", func() bool { return box.get().Phase != "Ready" })
	w.openshell("sandbox", "start", "box").ok()

	var answers map[string]any
	check(w.t, json.Unmarshal([]byte(w.contents(w.Home+"/answers.json")), &answers))
	for question, then := range answers {
		var now any
		check(w.t, json.Unmarshal(w.answer(question), &now))
		for _, loss := range lostFrom(then, now, question) {
			w.t.Error(loss)
		}
	}

	box.sh("cat ~/note; echo $MODE; " + callAPI + apiURL).prints("mine\nci\nhello")
	keys.are(w.t, markedKey)
	box.curl("https://approved.example.com").prints("hello")
	box.curl("https://rejected.example.com").fails()
	approved.are(w.t, "GET /")
	rejected.are(w.t)
	box.logs().says("/early", "/spooled")
	w.openshell("service", "list", "box").ok().says("site", "8000")
	w.host("openshell audit verify; cat ~/.local/share/openshell/homes/*/home/note").says("kept")
	if strings.Contains(w.openshell("sandbox", "list", "--names").ok().stdout, "timed") {
		timed := sandbox{w, "timed"}
		w.eventually("the grant has expired", func() bool { return strings.Contains(timed.rule("history").ok().stdout, "expired") })
		w.openshell("policy", "get", "timed", "--base").ok().omits("timed.example.com")
	}
	w.openshell("sandbox", "start", "pictured").ok()
	sandbox{w, "pictured"}.sh("cd /app; ls; cat added kept").prints("added\nkept\nchanged\nfrom the image")
}

// changesOnRestart lists the fields that describe a run, a machine or the present rather than what was stored.
var changesOnRestart = []string{
	"driver_details", "protection", "main_process_started_at_ms", "last_transition_time", "expired",
	"generation", "resource_version", "config_revision", "settings_revision",
}

// lostFrom names each value of an old answer that the new one lacks. Fields and the ends of lists may be new.
func lostFrom(then, now any, at string) (losses []string) {
	switch then := then.(type) {
	case map[string]any:
		now, _ := now.(map[string]any)
		for key, value := range then {
			if !slices.Contains(changesOnRestart, key) {
				losses = append(losses, lostFrom(value, now[key], at+"."+key)...)
			}
		}
	case []any:
		now, _ := now.([]any)
		if len(now) < len(then) {
			return []string{fmt.Sprintf("%s had %d items, and has %d", at, len(then), len(now))}
		}
		for i, value := range then {
			losses = append(losses, lostFrom(value, now[i], fmt.Sprintf("%s[%d]", at, i))...)
		}
	default:
		if then != now {
			return []string{fmt.Sprintf("%s was %v, and is %v", at, then, now)}
		}
	}
	return losses
}
