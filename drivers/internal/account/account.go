// Package account decides who a workload is inside its sandbox, and which variables it starts from.
package account

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/openshell/openshell/drivers/internal/layout"
)

const (
	// defaultID is the uid and gid unless the policy or the image gives others.
	defaultID = 1000
	// defaultName stands for defaultID, unless an image has an account of that name.
	defaultName = "sandbox"
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// Image is what an image says about its users. The zero value is for a sandbox without one.
type Image struct {
	// User is the USER line: a name or number, and perhaps a colon and a group.
	User string
	// Passwd and Group are the texts of those files in /etc.
	Passwd, Group string
}

// Account is never root's.
type Account struct {
	UID, GID int
	Name     string
	// FromImage means that the image was made for this user.
	FromImage bool
	// Warning is set if the image's USER could not be honoured.
	Warning string
}

// Choose takes the policy's user and group if it has them, else the image's, else 1000.
func Choose(policyUser, policyGroup string, image Image) (Account, error) {
	var a Account
	imageUser, imageGroup, _ := strings.Cut(image.User, ":")
	if policyUser != "" {
		imageUser, imageGroup = "", ""
	}
	users, groups := parse(image.Passwd), parse(image.Group)
	var err error
	if a.UID, err = resolve("user", policyUser, imageUser, users); err != nil {
		return Account{}, err
	}
	if a.UID == 0 {
		a.UID, imageUser, imageGroup = defaultID, "", ""
		a.Warning = fmt.Sprintf("the image's USER is root, which no workload may be, so it runs as %d; choose another id with process.run_as_user", defaultID)
	}
	if a.GID, err = resolve("group", policyGroup, imageGroup, groups); err != nil {
		return Account{}, err
	}
	a.Name, a.FromImage = defaultName, imageUser != ""
	if own, listed := users.withID(a.UID); listed {
		a.Name = own.name
		if policyGroup == "" && imageGroup == "" && (policyUser != "" || imageUser != "") {
			a.GID = own.gid
		}
	} else if _, taken := users.named(defaultName); taken {
		a.Name += strconv.Itoa(a.UID)
	}
	// Under an engine, group 0 is the host's.
	a.GID = cmp.Or(a.GID, defaultID)
	return a, nil
}

// LeavesIDsOpen reports whether a policy's user and group ask for no particular numbers.
func LeavesIDsOpen(policyUser, policyGroup string) bool {
	return cmp.Or(policyUser, defaultName) == defaultName && cmp.Or(policyGroup, defaultName) == defaultName
}

// resolve returns 0 only for an image that asks for it.
func resolve(kind, fromPolicy, fromImage string, known table) (int, error) {
	if fromPolicy != "" {
		id, isNumber := parseID(fromPolicy)
		switch entry, _ := known.named(defaultName); {
		case fromPolicy == defaultName:
			return cmp.Or(entry.id, defaultID), nil
		case !isNumber || id == 0:
			return 0, fmt.Errorf("process.run_as_%s: %.64q cannot be used; give `sandbox` or a number from 1 to %d", kind, fromPolicy, math.MaxUint32-1)
		}
		return id, nil
	}
	if fromImage == "" {
		return defaultID, nil
	}
	if id, isNumber := parseID(fromImage); isNumber {
		return id, nil
	}
	if entry, listed := known.named(fromImage); listed || fromImage == "root" {
		return entry.id, nil
	}
	return 0, fmt.Errorf("the image's USER names the %s %.64q, which the image does not define; give a number in the policy's process.run_as_%[1]s", kind, fromImage)
}

func parseID(text string) (int, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return int(id), err == nil && id != math.MaxUint32
}

// Entries returns the image's passwd and group with the account in them, which ssh and many
// libraries need. Each is empty if the image's own will do.
func (a Account) Entries(image Image) (passwd, group string) {
	extend := func(text, root, line string) string {
		return strings.TrimSuffix(cmp.Or(text, root), "\n") + "\n" + line + "\n"
	}
	if _, listed := parse(image.Passwd).withID(a.UID); !listed {
		passwd = extend(image.Passwd, "root:x:0:0:root:/root:/sbin/nologin", fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh", a.Name, a.UID, a.GID, layout.Home))
	}
	groups := parse(image.Group)
	if _, listed := groups.withID(a.GID); !listed {
		name := defaultName
		if _, taken := groups.named(name); taken {
			name += strconv.Itoa(a.GID)
		}
		group = extend(image.Group, "root:x:0:", fmt.Sprintf("%s:x:%d:", name, a.GID))
	}
	return passwd, group
}

// Environment returns an image's ENV, and our defaults for what it leaves out or has for root.
func (a Account) Environment(imageEnv []string) []string {
	env := slices.DeleteFunc(slices.Clone(imageEnv), func(entry string) bool {
		return strings.Index(entry, "=") < 1 || strings.ContainsRune(entry, 0) || entry == "HOME=/root" || entry == "USER=root"
	})
	for _, entry := range []string{"PATH=" + defaultPath, "HOME=" + layout.Home, "USER=" + a.Name, "LOGNAME=" + a.Name, "LANG=C.UTF-8"} {
		name, _, _ := strings.Cut(entry, "=")
		if !slices.ContainsFunc(env, func(own string) bool { return strings.HasPrefix(own, name+"=") }) {
			env = append(env, entry)
		}
	}
	return env
}
