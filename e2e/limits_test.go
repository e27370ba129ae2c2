package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// numbered repeats a format, whose one verb counts from 1.
func numbered(format string, count int) (items []string) {
	for n := range count {
		items = append(items, strings.Fields(fmt.Sprintf(format, n+1))...)
	}
	return items
}

func TestWhatIsAtALimitIsTakenAndWhatIsPastItIsRefused(t *testing.T) {
	w := newWorld(t)
	box := w.sandbox("")
	made := 0
	create := func(flags ...string) result {
		made++
		return w.openshell(append([]string{"sandbox", "create", "--detach", "--name", fmt.Sprint("s", made)}, flags...)...)
	}
	lint := func(policy string) result { return w.openshell("policy", "lint", w.write("lint.yaml", policy)) }
	for _, limit := range []struct {
		what string
		most int
		try  func(size int) result
	}{
		{"a name", 19, func(n int) result { return create("--name", strings.Repeat("n", n)) }},
		{"labels", 64, func(n int) result { return create(numbered("--label l%d=x", n)...) }},
		{"a label's value", 63, func(n int) result { return create("--label", "l="+strings.Repeat("x", n)) }},
		{"variables", 128, func(n int) result { return create(numbered("--env V%d=x", n)...) }},
		{"a variable's value", 8192, func(n int) result { return create("--env", "V="+strings.Repeat("x", n)) }},
		{"mounts", 192, func(n int) result { return create(numbered("--mount "+toolsDir+":/m%d", n)...) }},
		{"host ports", 32, func(n int) result { return create(numbered("--host-port 20%02d", n)...) }},
		{"a program's path", 1024, func(n int) result { return box.setPolicy(rules("/"+strings.Repeat("x", n-1), readAPI)) }},
		{"endpoints", 8192, func(n int) result {
			return lint(rules("/bin/sh", numbered(`"host":"h%d.example.com","port":443`, n)...))
		}},
		{"file paths", 256, func(n int) result {
			return lint("version: 1\nfilesystem_policy: {read_only: [" + strings.Join(numbered("/p%d", n), ",") + "]}")
		}},
		{"a profile's endpoints", 256, func(n int) result {
			return w.openshell("profile", "import", "-f", w.write("profile.yaml", profile(inAuthorization, numbered(`"host":"h%d.example.com","port":443,"protocol":"rest","access":"full"`, n)...)))
		}},
		{"a key", 8192, func(n int) result {
			return w.withKey(strings.Repeat("k", n), "provider", "create", "--name", "api", "--type", "api", "--from-existing")
		}},
		{"a provider's settings", 64, func(n int) result {
			return w.openshell(append([]string{"provider", "update", "api"}, numbered("--config S%d=x", n)...)...)
		}},
	} {
		// The refusal comes first, so that whatever it left behind would be in the way.
		before := w.openshell("sandbox", "list", "--names").ok().stdout
		refused := limit.try(limit.most + 1).fails().matches(fmt.Sprintf(`\b%d\b`, limit.most))
		t.Logf("%s: %.200s", limit.what, strings.TrimSpace(refused.stderr+refused.stdout))
		equal(t, w.openshell("sandbox", "list", "--names").ok().stdout, before)
		limit.try(limit.most).ok()
	}
	box.setPolicy(rules("/bin/sh", numbered(`"host":"h%d.example.com","port":443`, 8000)...)).fails().says("262144", "join hosts")
	box.exec("true", strings.Repeat("x", 131_071)).ok()
	box.exec(append([]string{"true"}, numbered(strings.Repeat("x", 1000)+"%d", 530)...)...).fails().says("524288", "standard input")
}
