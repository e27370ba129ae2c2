package account

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const (
	passwd = "root:x:0:0::/root:/bin/sh\n# a comment\nbroken\r\napp:x:1234:1235::/app:/bin/sh\r\ntoor:x:0:0::/:\nops:x:77:0::/:\nsandbox:x:998:997::/:"
	group  = "root:x:0:\nstaff:x:50:\n"
)

func TestChoose(t *testing.T) {
	for _, c := range []struct{ policyUser, policyGroup, imageUser, want string }{
		{"", "", "", "1000:1000 sandbox1000"},
		{"", "", "app", "1234:1235 app"},
		{"", "", "1234", "1234:1235 app"},
		{"", "", "app:staff", "1234:50 app"},
		{"", "", "5:6", "5:6 sandbox5"},
		{"", "", "ops", "77:1000 ops"},
		{"", "", "app:0", "1234:1000 app"},
		{"", "", "root", "1000:1000 sandbox1000 the image's USER is root"},
		{"", "", "toor:staff", "1000:1000 sandbox1000 the image's USER is root"},
		{"sandbox", "", "app", "998:997 sandbox"},
		{"42", "", "root", "42:1000 sandbox42"},
		{"", "43", "app:staff", "1234:43 app"},
		{"", "", "ghost", `names the user "ghost"`},
		{"", "", "app:ghosts", `names the group "ghosts"`},
		{"42", "", "ghost", "42:1000"},
		{"0", "", "", "process.run_as_user"},
		{"", "4294967295", "", "process.run_as_group"},
	} {
		a, err := Choose(c.policyUser, c.policyGroup, Image{c.imageUser, passwd, group})
		if got := fmt.Sprintf("%d:%d %s %s%v", a.UID, a.GID, a.Name, a.Warning, err); !strings.Contains(got, c.want) || (err == nil) != (a.UID != 0) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestTheImagesVariablesWin(t *testing.T) {
	got := Account{Name: "app"}.Environment([]string{"PATH=/app", "HOMELY=1", "=x", "bare", "LANG=", "HOME=/root"})
	if want := []string{"PATH=/app", "HOMELY=1", "LANG=", "HOME=/sandbox", "USER=app", "LOGNAME=app"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

// holds says that whatever an image has, the workload is not root and has an account.
func holds(t interface{ Fatalf(string, ...any) }, image Image) {
	a, err := Choose("", "", image)
	if err != nil {
		return
	}
	newPasswd, newGroup := a.Entries(image)
	_, hasUser := parse(image.Passwd + "\n" + newPasswd).withID(a.UID)
	_, hasGroup := parse(image.Group + "\n" + newGroup).withID(a.GID)
	if a.UID <= 0 || a.GID <= 0 || !hasUser || !hasGroup || newPasswd != "" && !strings.HasPrefix(newPasswd, image.Passwd) {
		t.Fatalf("%+v gives %+v, %q and %q", image, a, newPasswd, newGroup)
	}
}

func TestNoImageMakesTheWorkloadRoot(t *testing.T) {
	text := rapid.StringMatching(`((root|app|sandbox|0|00|1000|7|-1|\+0|4294967296|x| )?[:\n]?){0,12}`)
	rapid.Check(t, func(t *rapid.T) {
		holds(t, Image{rapid.StringMatching(`(root|app|0|00|7)?(:(root|app|0|7))?`).Draw(t, "user"), text.Draw(t, "passwd"), text.Draw(t, "group")})
	})
}

func FuzzChoose(f *testing.F) {
	f.Add("app:staff", passwd, group)
	f.Fuzz(func(t *testing.T, user, passwd, group string) { holds(t, Image{user, passwd, group}) })
}
