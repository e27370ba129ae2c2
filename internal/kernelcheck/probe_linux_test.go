package kernelcheck

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/internal/kernelcheck/mountinfo"
	"github.com/openshell/openshell/internal/testenv"
)

func TestThisMachineHasWhatIsRequired(t *testing.T) {
	results := Run()
	if err := Missing(results); err != nil {
		testenv.Unavailable(t, "%v", err)
	}
	for _, r := range results {
		if r.Detail == "" || r.OK != (r.Remedy == "") {
			t.Errorf("%+v needs a detail, and a remedy exactly when it is not OK", r)
		}
	}
	results[0].OK = false
	if !Run()[0].OK {
		t.Error("a caller changed the remembered answer")
	}
}

func TestEachLackIsNamedWithItsRemedy(t *testing.T) {
	with := func(name, value string) func(string) string {
		return func(asked string) string { return map[string]string{name: value}[asked] }
	}
	appArmor := with("kernel.apparmor_restrict_unprivileged_userns", "1")
	for want, r := range map[string]Result{
		"Landlock: ABI 2, but ABI 3 is needed; use Linux 6.2":  landlock(2, 0),
		"CONFIG_SECURITY_LANDLOCK":                             landlock(0, unix.ENOSYS),
		"lsm= boot parameter":                                  landlock(0, unix.EOPNOTSUPP),
		"WAIT_KILLABLE_RECV: invalid argument; use Linux 5.19": seccompNotification(unix.EINVAL),
		"use Linux 5.12":                                       mountSetattr(unix.ENOSYS),
		"sysctl -w user.max_net_namespaces=":                   userNamespaces(nil, with("user.max_net_namespaces", "0")),
		"sysctl -w kernel.unprivileged_userns_clone=1":         userNamespaces(unix.EPERM, with("kernel.unprivileged_userns_clone", "0")),
		"/openshell doctor install-apparmor && /":              userNamespaces(unix.EACCES, appArmor),
		"CONFIG_USER_NS":                                       userNamespaces(unix.EINVAL, with("", "")),
	} {
		if got := fmt.Sprint(Missing([]Result{r})); !strings.Contains(got, want) {
			t.Errorf("got %s, want it to hold %q", got, want)
		}
	}
	if err := Missing([]Result{landlock(3, 0), landlockUnixSockets(3), userNamespaces(nil, appArmor)}); err != nil {
		t.Errorf("a usable machine was refused: %v", err)
	}
}

// Ordinary folders stand for cgroups here, to cover layouts that one machine cannot have at once.
func TestFindCgroup(t *testing.T) {
	top := t.TempDir()
	group := func(name, controllers, procs string) string {
		dir := filepath.Join(top, name)
		files := map[string]string{"cgroup.controllers": controllers, "cgroup.procs": procs, "cgroup.subtree_control": ""}
		if name != "v2" {
			files["cgroup.type"] = "domain"
		}
		if err := os.MkdirAll(dir, 0o755); err != nil {
			t.Fatal(err)
		}
		for file, text := range files {
			if err := os.WriteFile(filepath.Join(dir, file), []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		return dir
	}
	mounts := []mountinfo.Mount{
		{Root: "/", Point: top + "/v2", Type: "cgroup2"},
		{Root: "/box", Point: top + "/v1", Type: "cgroup", Options: []string{"rw", "cpu", "cpuacct"}},
	}
	self := fmt.Sprintln(os.Getpid())
	group("v2/shared", "cpu", self+"1\n")
	group("v2/partial", "cpuset pids", self)
	for _, c := range []struct {
		membership string
		want       Cgroup
		lack       string
	}{
		{"0::/\n", Cgroup{Dir: group("v2", "cpu", "1\n"), V2: true}, ""},
		{"0::/scope\n", Cgroup{Dir: group("v2/scope", "cpu", self), V2: true, Occupants: []int{os.Getpid()}}, ""},
		{"0::/moved/" + ControlLeaf + "\n", Cgroup{Dir: group("v2/moved", "cpu", ""), V2: true}, ""},
		{"0::/\n3:cpuset:/x\n2:cpu,cpuacct:/box/a:b\n", Cgroup{Dir: group("v1/a:b", "", "")}, ""},
		{"0::/shared\n", Cgroup{}, "also holds other programs"},
		{"0::/partial\n", Cgroup{}, "not delegated"},
		{"0::/missing\n", Cgroup{}, "Delegate=yes"},
		{"2:cpu:/elsewhere\n", Cgroup{}, "no cgroup filesystem"},
		{"", Cgroup{}, "no cgroup filesystem"},
	} {
		got, lack := findCgroup("cpu", c.membership, mounts)
		if !reflect.DeepEqual(got, c.want) || (lack == nil) != (c.lack == "") || lack != nil && !strings.Contains(lack.Error(), c.lack) {
			t.Errorf("%q: got %+v, %v; want %+v, %q", c.membership, got, lack, c.want, c.lack)
		}
	}
}
