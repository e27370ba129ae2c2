package config

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"
)

func newSet(words ...string) (*Set, error) {
	flags := flag.NewFlagSet("test", flag.ContinueOnError)
	set := New(flags, "gateway", "T_", Option{Name: "listen", Default: "usual"}, Option{Name: "tls-cert", Kind: Path}, Option{Name: "peers", Kind: List},
		Option{Name: "workers", Default: "1", Parse: Number(1, 9, new(int))}, Database(new(string)))
	return set, Parse(flags, words, "", nil)
}

// load puts the file in dir. Each further word is a flag, or NAME=VALUE.
func load(dir, file, words string) (*Set, error) {
	env, flags := map[string]string{FileVariable: filepath.Join(dir, "c.yaml")}, []string{}
	for word := range strings.FieldsSeq(words) {
		if name, value, _ := strings.Cut(word, "="); name[0] != '-' {
			env[name] = value
		} else {
			flags = append(flags, word)
		}
	}
	set, err := newSet(flags...)
	if err == nil {
		err = os.WriteFile(env[FileVariable], []byte(file), 0o600)
	}
	if err == nil {
		err = set.Load(func(name string) string { return env[name] })
	}
	return set, err
}

func TestFlagThenVariableThenFileThenDefault(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/url", []byte("postgres://file\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	const file = "version: 1\nprover: {unknown: to the gateway}\ngateway:\n  listen: file\n  tls: {cert: certs/a}\n  peers: [a, b]\n  db_url_file: url\n"
	for _, c := range []struct{ file, words, variable, want string }{
		{"version: 1\ngateway:\n", "", "T_LISTEN", "usual"},
		{file, "T_LISTEN=", "T_LISTEN", "file"},
		{"\ufeff" + strings.ReplaceAll("---\n"+file+"---\n", "\n", "\r\n"), "", "T_LISTEN", "file"},
		{file, "T_LISTEN=variable", "T_LISTEN", "variable"},
		{file, "T_LISTEN=variable --listen=", "T_LISTEN", ""},
		{file, "", "T_TLS_CERT", dir + "/certs/a"},
		{file, "", "T_PEERS", "a,b"},
		{file, "", "T_DB_URL", "postgres://file"},
		{file, "T_DB_URL=postgres://variable", "T_DB_URL", "postgres://variable"},
		{file, "T_DB_URL=postgres://variable --db-url-file=" + dir + "/url", "T_DB_URL", "postgres://file"},
	} {
		if set, err := load(dir, c.file, c.words); err != nil || set.Getenv(c.variable) != c.want {
			t.Errorf("%q: got %q, %v; want %q", c.words, set.Getenv(c.variable), err, c.want)
		}
	}
}

func TestMistakesAreNamedAndSecretsAreNot(t *testing.T) {
	const top = "version: 1\ngateway:\n  "
	dir := t.TempDir()
	for _, c := range []struct{ file, words, want string }{
		{"gateway: {}", "", "`version: 1`"},
		{"version: 2\nnews: 1", "", "upgrade OpenShell"},
		{"version: 1\ngatway: {}", "", `c.yaml:2: unknown key "gatway"; did you mean "gateway"?`},
		{"version: 1\nlisten: a", "", "belongs under `gateway:`"},
		{"version: 1\n---\ngateway: {}", "", "one document"},
		{top + "lisen: hunter2\n  tls:\n    crt: a", "", `c.yaml:5: unknown key "tls_crt"; did you mean "tls_cert"?`},
		{top + "tls-cert: a", "", `did you mean "tls_cert"?`},
		{top + "tls_cert: a\n  tls: {cert: b}", "", "also on line 3"},
		{top + "tls_cert: ~/a", "", "write it in full"},
		{top + "sinks: []", "", "at the top"},
		{top + "listen:", "", "has no value"},
		{top + "listen: [hunter2]", "", "one plain value"},
		{top + "workers: 0", "", "c.yaml:3: workers: "},
		{top + "db_url: postgres://me:hunter2@db", "", "db_url_file"},
		{top, "--db-url=postgres://db", "not defined"},
		{top + "db_url_file: postgres://me:hunter2@db", "", "takes the path of a file"},
		{top, "T_DB_URL_FILE=password=hunter2", "takes the path of a file"},
		{top, "T_DB_URL=hunter2", "T_DB_URL: it does not name"},
		{top, "T_DB_URL=mysql://me:hunter2@db", "T_DB_URL: it does not name"},
		{top, "T_DB_URL=postgres://me:hunter2@db T_DB_URL_FILE=/a", "keep one"},
		{top + "#" + strings.Repeat("-", maxFileBytes), "", "larger than"},
	} {
		if _, err := load(dir, c.file, c.words); !strings.Contains(fmt.Sprint(err), c.want) || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%.60q: got %v, want %q", c.file, err, c.want)
		}
	}
}

func TestAnyTextSurvivesTheFile(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.StringMatching(`[ -~é]*`).Draw(t, "value")
		text, _ := yaml.Marshal(map[string]any{"version": 1, "gateway": map[string]string{"listen": want}})
		set, _ := newSet()
		if err := set.parseFile(text); err != nil || set.Getenv("T_LISTEN") != want {
			t.Fatalf("%s gives %q, %v", text, set.Getenv("T_LISTEN"), err)
		}
	})
}

func FuzzNoFileSetsASecret(f *testing.F) {
	for _, seed := range []string{"{db_url: a}", "{db: {url: a}}", "&a {tls: *a, db: *a}", "{peers: &a [*a]}"} {
		f.Add([]byte("version: 1\ngateway: " + seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		set, _ := newSet()
		if err := set.parseFile(text); set.Getenv("T_DB_URL") != "" {
			t.Fatalf("it did, with %v", err)
		}
	})
}
