// Package mountinfo reads the kernel's table of mounts.
package mountinfo

import (
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Mount is one line of /proc/self/mountinfo.
type Mount struct {
	// Device is the same for all mounts of one filesystem.
	Device string
	// Root is the folder of that filesystem which is seen at Point.
	Root, Point string
	Type        string
	// Options are the filesystem's own, such as a cgroup's controllers.
	Options []string
}

// Read lists this process's mounts, oldest first.
func Read() ([]Mount, error) {
	text, err := os.ReadFile("/proc/self/mountinfo")
	return Parse(string(text)), err
}

// Parse leaves out lines that are not mounts.
func Parse(text string) []Mount {
	var mounts []Mount
	for line := range strings.SplitSeq(text, "\n") {
		fields := strings.Split(line, " ")
		// Optional fields follow the first six, up to a dash.
		dash := slices.Index(fields, "-")
		if dash < 6 || len(fields) < dash+4 {
			continue
		}
		mounts = append(mounts, Mount{
			Device: fields[2], Root: unescape(fields[3]), Point: unescape(fields[4]),
			Type: fields[dash+1], Options: strings.Split(fields[dash+3], ","),
		})
	}
	return mounts
}

// Shows says where the mount shows a path of its filesystem, if it does.
func (m Mount) Shows(inFilesystem string) (string, bool) {
	return Rebase(inFilesystem, m.Root, m.Point)
}

// Rebase moves a clean, absolute path from one folder to another, if it is the
// first folder or lies in it.
func Rebase(p, from, to string) (string, bool) {
	rest, ok := strings.CutPrefix(p, strings.TrimSuffix(from, "/"))
	if !ok || p == "" || rest != "" && rest[0] != '/' {
		return "", false
	}
	return path.Join(to, rest), true
}

func unescape(field string) string {
	if !strings.Contains(field, `\`) {
		return field
	}
	var b strings.Builder
	for i := 0; i < len(field); i++ {
		c := field[i]
		if c == '\\' && i+3 < len(field) {
			if n, err := strconv.ParseUint(field[i+1:i+4], 8, 8); err == nil {
				c, i = byte(n), i+3
			}
		}
		b.WriteByte(c)
	}
	return b.String()
}
