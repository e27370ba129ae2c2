package kernelcheck

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/openshell/openshell/internal/lazyregexp"
)

var virtualisationFlag = lazyregexp.New(`(?m)^flags\s*:.* (vmx|svm)( |$)`)

// KVM returns why this user cannot run a virtual machine on the processor itself, with the remedy. It is for x86-64.
func KVM() error {
	processors, err := os.ReadFile("/proc/cpuinfo")
	if err != nil {
		return err
	}
	return judgeKVM(processors, unix.Access("/dev/kvm", unix.R_OK|unix.W_OK))
}

// judgeKVM does not go by /dev/kvm alone. Some clouds provide one in software, which no ordinary kernel boots on.
func judgeKVM(processors []byte, access error) error {
	switch {
	case !virtualisationFlag.Match(processors):
		return errors.New("the processor offers no hardware virtualisation (vmx or svm); turn it on in the firmware, or for a virtual machine turn on nested virtualisation")
	case errors.Is(access, fs.ErrNotExist):
		return errors.New("there is no /dev/kvm; load kvm_intel or kvm_amd with `sudo modprobe`, or give a container `--device /dev/kvm`")
	case access != nil:
		return fmt.Errorf("/dev/kvm cannot be opened (%w); join its group with `sudo usermod -aG kvm $USER`, and log in again", access)
	}
	return nil
}
