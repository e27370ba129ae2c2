package testbed

import (
	"os"
	"path/filepath"
)

// writeEtc adds files to the layer that an engine sees over /etc.
func writeEtc(dir string, files map[string]string) error {
	for name, content := range files {
		if err := writeReadable(filepath.Join(dir, "etc", name), content); err != nil {
			return err
		}
	}
	return nil
}

// keepCovers copies into that layer the files which the caller has mounts on: an overlay ignores those.
func keepCovers(dir string) error {
	files := map[string]string{}
	for _, name := range []string{"hosts", "resolv.conf", "nsswitch.conf", "passwd", "group"} {
		content, err := os.ReadFile(filepath.Join("/etc", name))
		if err != nil {
			return err
		}
		files[name] = string(content)
	}
	return writeEtc(dir, files)
}

func writeReadable(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o644)
}
