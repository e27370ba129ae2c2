package allinone

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/openshell/openshell/internal/client/home"
	"github.com/openshell/openshell/internal/safetext"
)

// claimState makes the state folder private and takes its lock, which lasts until the file is closed.
func claimState(dirs home.Dirs) (*os.File, error) {
	if err := os.MkdirAll(dirs.State, 0o700); err != nil {
		return nil, fmt.Errorf("%w; set OPENSHELL_HOME to a folder that you can write to", err)
	}
	info, err := os.Stat(dirs.State)
	if err != nil {
		return nil, err
	}
	if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != os.Geteuid() {
		return nil, fmt.Errorf("%s belongs to user id %d, not to you; run as that user, or set OPENSHELL_HOME to a folder of your own", dirs.State, owner)
	}
	if err := os.Chmod(dirs.State, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(dirs.GatewayLock(), os.O_CREATE|os.O_RDWR|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		lock.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("%w for %s; use it, end it with `openshell gateway stop`, or give each replica a --home of its own", ErrRunning, dirs.State)
		}
		return nil, fmt.Errorf("lock %s: %w", dirs.GatewayLock(), err)
	}
	return lock, nil
}

// hiddenDirs lists what no mount may show: this gateway's folders, and those of the user's default gateway.
func hiddenDirs(dirs home.Dirs) []string {
	hidden := []string{dirs.State, dirs.Config}
	for _, xdg := range [][2]string{{"XDG_STATE_HOME", ".local/state"}, {"XDG_CONFIG_HOME", ".config"}} {
		for _, parent := range []string{os.Getenv(xdg[0]), filepath.Join(os.Getenv("HOME"), xdg[1])} {
			dir := filepath.Join(parent, "openshell")
			if _, err := os.Stat(dir); err == nil && filepath.IsAbs(dir) && !slices.Contains(hidden, dir) {
				hidden = append(hidden, dir)
			}
		}
	}
	return hidden
}

func ownerName() string {
	uid := strconv.Itoa(os.Geteuid())
	if account, err := user.LookupId(uid); err == nil && account.Username != "" {
		return safetext.Line(account.Username)
	}
	return "uid:" + uid
}
