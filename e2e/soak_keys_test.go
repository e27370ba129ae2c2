package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// inspect looks for a key in all that a running sandbox can write, and in the memory of each of its processes.
func (l *lane) inspect() bool {
	var record sandboxRecord
	out, ok := l.try("get", nil, "sandbox", "get", l.name, "-o", "json")
	if !ok || json.Unmarshal([]byte(out), &record) != nil {
		return false
	}
	runtime := "/proc/" + record.DriverDetails["runtime_pid"]
	inside, err := os.Readlink(runtime + "/ns/pid")
	if err != nil {
		return false
	}
	for _, folder := range []string{"/sandbox", "/tmp", "/var/tmp", "/dev/shm", "/run/openshell"} {
		_ = filepath.WalkDir(runtime+"/root"+folder, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				content, _ := os.ReadFile(path)
				l.search("the file "+strings.TrimPrefix(path, runtime+"/root"), content)
			}
			return nil
		})
	}
	for pid, command := range processes() {
		if namespace, _ := os.Readlink(fmt.Sprint("/proc/", pid, "/ns/pid")); namespace == inside {
			eachWritableRegion(pid, func(content []byte) { l.search("the memory of "+command, content) })
		}
	}
	l.count(l.done, "inspection")
	return true
}

func (l *lane) search(place string, content []byte) {
	if bytes.Contains(content, []byte(soakKeyStem)) {
		l.fault("%s has a key in %s", l.name, place)
	}
	if bytes.Contains(content, []byte(" "+strings.Repeat("*", len(soakKey(0)))+"\n")) {
		l.count(l.done, "masked echo")
	}
}

// eachWritableRegion covers the heap, the stack and so the environment. It leaves out what was never touched.
func eachWritableRegion(pid int, visit func([]byte)) {
	regions, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/smaps"))
	memory, err := os.Open(fmt.Sprint("/proc/", pid, "/mem"))
	if err != nil {
		return // it has ended
	}
	defer memory.Close()
	var start, end int64
	var access string
	for line := range strings.Lines(string(regions)) {
		switch fields := strings.Fields(line); {
		case !strings.HasSuffix(fields[0], ":"):
			_, _ = fmt.Sscanf(line, "%x-%x %s", &start, &end, &access) // only the kernel's own page is out of range, and that is not writable
		case fields[0] == "Rss:" && fields[1] != "0" && strings.HasPrefix(access, "rw"):
			content := make([]byte, end-start)
			n, _ := memory.ReadAt(content, start)
			access = ""
			visit(content[:n])
		}
	}
}
