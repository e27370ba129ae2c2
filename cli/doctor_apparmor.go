package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/apparmor"
	"github.com/openshell/openshell/internal/sibling"
)

const appArmorFile = "/etc/apparmor.d/openshell"

func (a *app) installAppArmorCommand() *cobra.Command {
	var onlyPrint bool
	cmd := &cobra.Command{
		Use: "install-apparmor [flags]", Short: "Let these programs make user namespaces, on Ubuntu 24.04 and later", Args: atMost(0),
		Long: "Load an AppArmor profile for the folder that this program is in, and keep it as " + appArmorFile + `.
Whoever can write to that folder gets the permission too.`,
		Example: "  sudo openshell doctor install-apparmor && openshell gateway stop",
		RunE: func(cmd *cobra.Command, _ []string) error {
			folder, err := sibling.Dir()
			if err != nil {
				return err
			}
			profile, err := apparmor.Profile(folder)
			switch {
			case err != nil:
				return err
			case onlyPrint:
				_, err = fmt.Fprint(a.stdout, profile)
				return err
			case os.Geteuid() != 0:
				return errors.New("only root can install a profile; run this with sudo, or read it first with --print")
			}
			// Loaded first, so that no file is left that would fail at the next boot.
			load := exec.CommandContext(cmd.Context(), "apparmor_parser", "--replace", "--skip-cache")
			load.Stdin = strings.NewReader(profile)
			if said, err := load.CombinedOutput(); err != nil {
				return fmt.Errorf("the profile was not loaded (%w): %s; it needs AppArmor 4, and `openshell doctor` says whether this machine needs it", err, bytes.TrimSpace(said))
			}
			if err := os.WriteFile(appArmorFile, []byte(profile), 0o644); err != nil {
				return fmt.Errorf("the profile is loaded, but only until the next boot: %w", err)
			}
			return a.print("✓ Installed %s for %s. A gateway that is running must be stopped to get it.", appArmorFile, folder)
		},
	}
	cmd.Flags().BoolVar(&onlyPrint, "print", false, "print the profile, and change nothing")
	return cmd
}
