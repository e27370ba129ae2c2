package account

import (
	"slices"
	"strings"
)

// entry is a line of /etc/passwd or /etc/group. Only a user has a gid.
type entry struct {
	name    string
	id, gid int
}

type table []entry

// parse skips the lines that libc would.
func parse(text string) (entries table) {
	for line := range strings.Lines(text) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) < 3 || fields[0] == "" || fields[0][0] == '#' || strings.ContainsRune(fields[0], 0) {
			continue
		}
		id, valid := parseID(fields[2])
		if !valid {
			continue
		}
		e := entry{name: fields[0], id: id}
		if len(fields) > 3 {
			if gid, valid := parseID(fields[3]); valid {
				e.gid = gid
			}
		}
		entries = append(entries, e)
	}
	return entries
}

func (t table) named(name string) (entry, bool) {
	return t.find(func(e entry) bool { return e.name == name })
}

func (t table) withID(id int) (entry, bool) {
	return t.find(func(e entry) bool { return e.id == id })
}

func (t table) find(matches func(entry) bool) (entry, bool) {
	if i := slices.IndexFunc(t, matches); i >= 0 {
		return t[i], true
	}
	return entry{}, false
}
