package rulefile

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
)

var added = proposal.Rule{Key: "added", Rule: policy.Rule{
	Binaries: []policy.Binary{{Path: "/bin/x"}}, Endpoints: []policy.Endpoint{{Host: "new.example.com", Ports: []uint16{443}}},
}}

const (
	own        = `{"binaries": [{"path": "/bin/y"}], "endpoints": [{"host": "old.example.com", "port": 443}]}`
	addedEntry = `"added": {"binaries":[{"path":"/bin/x"}],"endpoints":[{"host":"new.example.com","port":443}]}`
)

func TestARuleGoesWhereAPersonWouldPutIt(t *testing.T) {
	// BLOCK and ENTRY stand for the rule in each style.
	for before, after := range map[string]string{
		"version: 1 # one": "version: 1 # one\nnetwork_policies:\nBLOCK",
		"version: 1\nnetwork_policies: {} # none yet\n":    "version: 1\nnetwork_policies: # none yet\nBLOCK",
		"network_policies: {}\nversion: 1\n":               "network_policies:\nBLOCKversion: 1\n",
		"version: 1\nnetwork_policies: {é: " + own + "}\n": "version: 1\nnetwork_policies: {ENTRY, é: " + own + "}\n",
		`{"version": 1}`: `{"network_policies": {ENTRY}, "version": 1}`,
		"# top\nnetwork_policies:\n  own: " + own + "\n  # about own\n\n# about the version\nversion: 1\n": "# top\nnetwork_policies:\n  own: " + own + "\n  # about own\nBLOCK\n# about the version\nversion: 1\n",
	} {
		got, key, err := Insert("p.yaml", []byte(before), added)
		if want := strings.NewReplacer("BLOCK", block(added, "  "), "ENTRY", addedEntry).Replace(after); err != nil || key != "added" || string(got) != want {
			t.Errorf("got %s, %v:\n%s\nwant:\n%s", key, err, got, want)
		}
	}
}

// checkInsert holds an insertion to its promise, and reports whether there was one.
func checkInsert(t interface{ Fatalf(string, ...any) }, before string) bool {
	edited, key, err := Insert("p.yaml", []byte(before), added)
	if err != nil {
		return false
	}
	was, _, _ := policy.Parse("p.yaml", []byte(before))
	now, _, err := policy.Parse("p.yaml", edited)
	if err != nil || added.KeyIn(now) != key {
		t.Fatalf("%v in\n%s", err, edited)
	}
	if added.KeyIn(was) == "" {
		delete(now.Rules, key)
	}
	if len(was.Rules) > 0 && now.Hash() != was.Hash() || json.Valid([]byte(before)) && !json.Valid(edited) {
		t.Fatalf("more than the rule changed from\n%s\nto\n%s", before, edited)
	}
	if strings.Count(string(edited), "#") != strings.Count(before, "#") {
		t.Fatalf("a comment is lost from\n%s\nin\n%s", before, edited)
	}
	return true
}

func TestEveryUsualLayoutTakesARule(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "") }
		indent := pick(" ", "  ", "    ")
		gap := func() string { return pick("", "\n", "# note\n", indent+"# note\n\n") }
		rules := pick(" {}\n", " { }\n", " {added: "+own+"}\n", " {\n"+indent+"own: "+own+"\n }\n",
			" # rules\n"+gap()+indent+pick("own", "added")+":\n"+indent+indent+"binaries:\n"+indent+indent+"- path: /bin/y # why\n"+gap()+indent+indent+"endpoints: [{host: a.example.com, port: 1}]\n")
		sections := rapid.Permutation([]string{"version: 1\n", pick("", "network_policies:"+rules, `"network_policies":`+rules), "filesystem_policy:\n" + indent + "read_only: [/usr]\n"}).Draw(t, "order")
		document := pick("", "---\n", "\ufeff") + gap() + strings.Join(sections, gap()) + pick("", "# end", "...\n")
		document = pick(document, document, strings.ReplaceAll(document, "\n", "\r\n"),
			"{\n"+indent+`"version": 1`+pick("", ",\n"+indent+`"network_policies": `+pick("{}", "{\n"+indent+indent+`"own": `+own+"\n"+indent+"}"))+"\n}\n")
		if _, _, err := policy.Parse("p.yaml", []byte(document)); err == nil && !checkInsert(t, document) {
			t.Fatalf("no place was found in\n%s", document)
		}
	})
}

func FuzzInsert(f *testing.F) {
	f.Add("version: 1 # one\nnetwork_policies:\n  own: " + own + "\n")
	f.Add(`{"version": 1, "network_policies": {}}`)
	f.Fuzz(func(t *testing.T, document string) { checkInsert(t, document) })
}

func TestAFileIsEditedInPlaceAndAsItIsNow(t *testing.T) {
	folder := t.TempDir()
	name, link, other := filepath.Join(folder, "p.yaml"), filepath.Join(folder, "link.yaml"), filepath.Join(folder, "other.yaml")
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	start := func() *File {
		must(os.WriteFile(name, []byte("version: 1\n"), 0o600))
		return Keep(link, []byte("version: 1\n"))
	}
	wantAfterAdding := func(file *File, path, text string, saved, changed bool) {
		t.Helper()
		_, err := file.Add(added)
		if got, _ := os.ReadFile(path); string(got) != text || (err == nil) != saved || file.Changed() != changed {
			t.Fatalf("got %v and changed %v with\n%s", err, file.Changed(), got)
		}
	}
	section := "network_policies:\n" + block(added, "  ")
	must(os.Symlink(name, link))

	file := start()
	must(os.Link(name, other))
	wantAfterAdding(file, other, "version: 1\n"+section, true, false)
	wantAfterAdding(file, other, "version: 1\n"+section, true, false)
	must(os.Remove(other))

	file = start()
	must(os.WriteFile(name, []byte("version: 1 # edited\n"), 0o600))
	wantAfterAdding(file, name, "version: 1 # edited\n"+section, true, true)

	file = start()
	must(os.WriteFile(name, []byte("half: [written"), 0o600))
	wantAfterAdding(file, name, "half: [written", false, true)

	file = start()
	must(os.Rename(name, other))
	must(os.Symlink(other, name))
	wantAfterAdding(file, other, "version: 1\n", false, false)
}
