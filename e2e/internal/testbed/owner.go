package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	ownerName = "rootless"
	// Debian gives out no IDs from this range by itself.
	ownerID = 61000
)

// addOwner makes up the user of a rootless engine, in this mount namespace only.
func (e *Engine) addOwner() error {
	e.Credential = &syscall.Credential{Uid: ownerID, Gid: ownerID}
	subordinates := ownerName + ":200000:65536\n"
	if err := writeEtc(e.dir, map[string]string{"subuid": subordinates, "subgid": subordinates}); err != nil {
		return err
	}
	// Clients may look themselves up, so the caller gets these two as well as the engine.
	for name, entry := range map[string]string{
		"passwd": fmt.Sprintf("%s:x:%d:%[2]d::%s:/bin/sh\n", ownerName, ownerID, e.home()),
		"group":  fmt.Sprintf("%s:x:%d:\n", ownerName, ownerID),
	} {
		target, cover := filepath.Join("/etc", name), filepath.Join(e.dir, name)
		others, err := os.ReadFile(target)
		if err != nil {
			return err
		}
		if err := writeReadable(cover, string(others)+entry); err != nil {
			return err
		}
		if err := unix.Mount(cover, target, "", unix.MS_BIND, ""); err != nil {
			return fmt.Errorf("cover %s: %w", target, err)
		}
		e.undo = append(e.undo, func() error { return unix.Unmount(target, unix.MNT_DETACH) })
	}
	return nil
}
