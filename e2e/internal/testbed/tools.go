package testbed

import (
	"fmt"
	"os"
	"path/filepath"
)

// ToolsVariable names the folder that scripts/install-engines.sh fills.
const ToolsVariable = "OPENSHELL_TEST_ENGINES"

const systemPath = "/usr/sbin:/usr/bin:/sbin:/bin"

// Busybox returns the path of a static busybox, to make images from.
func Busybox() (string, error) { return tool("bin/busybox") }

func tool(program string) (string, error) {
	dir := os.Getenv(ToolsVariable)
	if dir == "" {
		return "", fmt.Errorf("%s is not set: run scripts/install-engines.sh and set it to .tools/engines", ToolsVariable)
	}
	path := filepath.Join(dir, program)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("run scripts/install-engines.sh: %w", err)
	}
	return filepath.Abs(path)
}

// exposeTools returns where anyone can reach the tools, provided that program is among them.
func exposeTools(program string) (string, error) {
	if _, err := tool(program); err != nil {
		return "", err
	}
	return Expose(os.Getenv(ToolsVariable))
}
