//go:build !linux

package kernelcheck

import "runtime"

func probe() []Result {
	return []Result{{
		Name:     "Linux",
		Required: true,
		Detail:   "sandboxes need Linux 6.2 or later, and this is " + runtime.GOOS,
		Remedy:   "run OpenShell on a Linux machine or in a Linux virtual machine",
	}}
}
