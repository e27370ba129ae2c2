package parse

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// outcome lets one table hold values and errors.
func outcome[T any](value T, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	return fmt.Sprint(value)
}

func checkTable[T any](t *testing.T, parse func(string) (T, error), good, bad map[string]string) {
	t.Helper()
	for text, want := range good {
		if got := outcome(parse(text)); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
	for text, want := range bad {
		if got := outcome(parse(text)); !strings.HasPrefix(got, "error: ") || !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want an error with %q", text, got, want)
		}
	}
}

func TestDurations(t *testing.T) {
	checkTable(t, Age,
		map[string]string{"30s": "30s", "5m": "5m0s", "0h": "0s", "2d": "48h0m0s"},
		map[string]string{"": "needs a unit", "5": "needs a unit", "m": "needs a unit", "2w": "needs a unit", "-5m": "whole number", "+5m": "whole number", "1.5h": "whole number", "1h5m": "whole number", "9999999h": "too long"})
	checkTable(t, Seconds, map[string]string{"90": "1m30s"}, map[string]string{"": "seconds", "5s": "seconds", "99999999999999999999": "too long"})
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`[0-9]{1,12}[smh]`).Draw(t, "text")
		got, err := Age(text)
		if want, wantErr := time.ParseDuration(text); got != want || (err == nil) != (wantErr == nil) {
			t.Fatalf("got %v, %v; want %v, %v", got, err, want, wantErr)
		}
	})
}

func TestMounts(t *testing.T) {
	root, _ := filepath.EvalSymlinks(t.TempDir())
	if err := os.MkdirAll(root+"/deep/real", 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink("deep/real", root+"/link"); err != nil {
		t.Fatal(err)
	}
	t.Chdir(root)
	t.Setenv("HOME", root+"/deep")
	parse := func(text string) (string, error) {
		mounts, err := Mounts(strings.Split(text, " "))
		if err != nil {
			return "", err
		}
		return strings.ReplaceAll(fmt.Sprint(mounts[0].GetHostPath(), " ", mounts[0].GetPath(), " ", mounts[0].GetWritable()), root, "R"), nil
	}
	checkTable(t, parse,
		map[string]string{
			".": "R R false", ".:/x:RW": "R /x true", "deep:rw": "R/deep R/deep true", "link:/a/../b/:ro": "R/deep/real /b false",
			"link/..": "R/deep R/deep false", "~": "R/deep R/deep false", "~/real:/x:rw": "R/deep/real /x true",
		},
		map[string]string{
			"": "write HOST", ":rw": "write HOST", "a:/b:/c": "write HOST", ".:rx": "neither ro, rw",
			".:": "neither", "rw": "does not exist", "missing:rw": "does not exist", "deep:/x link:/x/": "two mounts are at /x",
		})
}

func TestMountPartsSurviveSplitting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		host := rapid.OneOf(rapid.StringMatching(`[^:]+`), rapid.SampledFrom([]string{"ro", "rw"})).Draw(t, "host")
		path := rapid.StringMatching(`(:(/[a-z ]+)+)?`).Draw(t, "path")
		mode := rapid.SampledFrom([]string{"", ":ro", ":rw"}).Draw(t, "mode")
		mount, err := splitMount(host + path + mode)
		if err != nil || mount.GetHostPath() != host || mount.GetPath() != strings.TrimPrefix(path, ":") || mount.GetWritable() != (mode == ":rw") {
			t.Fatalf("got %v, %v", mount, err)
		}
	})
}

func TestEnv(t *testing.T) {
	inherit := func(name string) (string, bool) { return "mine", name == "SET" }
	got, err := Env([]string{"A=1", "A=b=c", "_empty9=", "SET"}, inherit)
	if want := map[string]string{"A": "b=c", "_empty9": "", "SET": "mine"}; !maps.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, pair := range []string{"hunter2", "9A=hunter2", "=hunter2", "sk-hunter2==", "OPENSHELL_X=hunter2", "A=hunter2\xff"} {
		for _, inherit := range []func(string) (string, bool){nil, inherit} {
			if _, err := Env([]string{pair}, inherit); err == nil || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%q: got %v, want an error without the value", pair, err)
			}
		}
	}
	for name, want := range map[string]bool{"GITHUB_TOKEN": true, "my_api_key_2": true, "PASSWORD": true, "TOKENIZER": false, "KEY": false} {
		if LooksSecret(name) != want {
			t.Errorf("LooksSecret(%s) is not %v", name, want)
		}
	}
}

func FuzzFlagValues(f *testing.F) {
	for _, seed := range []string{"1.5", "5m", "a:/b:rw", "a:ro"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if age, err := Age(text); err == nil && !strings.HasSuffix(text, "d") && outcome(time.ParseDuration(text)) != age.String() {
			t.Errorf("the age is %v", age)
		}
		if mount, err := splitMount(text); err == nil && mount.GetWritable() != strings.HasSuffix(strings.ToLower(text), ":rw") {
			t.Errorf("the mount is %v", mount)
		}
	})
}
