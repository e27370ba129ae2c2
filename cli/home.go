package cli

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/homes"
	"github.com/openshell/openshell/cli/internal/parse"
	"github.com/openshell/openshell/cli/internal/project"
	"github.com/openshell/openshell/cli/internal/render"
)

type homeRecord struct {
	Project  string `json:"project"`
	Path     string `json:"path"`
	LastUsed string `json:"last_used"`
	InUse    bool   `json:"in_use"`
}

func (a *app) homeCommand() *cobra.Command {
	return group("home", "", "Manage the private home that `run` keeps for each project",
		"  openshell home list\n  openshell home delete .", a.homeListCommand(), a.homeDeleteCommand())
}

func listHomes() ([]homes.Home, error) {
	store, err := homeStore()
	if err != nil {
		return nil, err
	}
	return store.List()
}

func (a *app) homeListCommand() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use: "list [flags]", Short: "List the projects that have a home", Example: "  openshell home list", Args: atMost(0),
		RunE: func(*cobra.Command, []string) error {
			all, err := listHomes()
			if err != nil {
				return err
			}
			records, rows := []homeRecord{}, [][]string{{"PROJECT", "LAST_USED", "PATH"}}
			for _, h := range all {
				record := homeRecord{h.Project, h.Path, h.LastUsed.UTC().Format(time.DateTime), h.InUse}
				records = append(records, record)
				if h.InUse {
					record.LastUsed = "in use"
				}
				rows = append(rows, []string{cmp.Or(h.Project, "-"), record.LastUsed, h.Path})
			}
			return a.output(format, map[string]any{"homes": records}, func() error {
				if len(all) == 0 {
					return a.print("No project has a home.")
				}
				return render.Table(a.stdout, rows)
			})
		},
	}
	outputFlag(cmd, &format)
	return cmd
}

func (a *app) homeDeleteCommand() *cobra.Command {
	var everyOne bool
	cmd := &cobra.Command{
		Use: "delete PROJECT... | --all", Short: "Delete the homes of projects, with their history and caches",
		Example: "  openshell home delete .",
		RunE: func(_ *cobra.Command, folders []string) error {
			if everyOne == (len(folders) > 0) {
				return usagef("give either the folders of projects, such as `.`, or --all")
			}
			all, err := listHomes()
			if err != nil {
				return err
			}
			doomed := all
			if !everyOne {
				if doomed, err = selectHomes(all, folders); err != nil {
					return err
				}
			}
			for _, h := range doomed {
				if failure := h.Delete(); failure != nil {
					a.complain(fmt.Errorf("delete the home of %s: %w", h.Project, failure))
					err = exitStatus(exitFailure)
				} else {
					err = cmp.Or(err, a.print("✓ Deleted the home of %s", cmp.Or(h.Project, "an unknown project")))
				}
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&everyOne, "all", false, "delete every project's home")
	return cmd
}

// selectHomes takes any folder of a project, and one that is gone.
func selectHomes(all []homes.Home, folders []string) (selected []homes.Home, err error) {
	for _, given := range folders {
		folder, err := parse.RealPath(given)
		if err != nil {
			folder, _ = filepath.Abs(given)
		}
		find := func(folder string) int {
			return slices.IndexFunc(all, func(h homes.Home) bool { return h.Project == folder })
		}
		i := find(folder)
		if i < 0 && err == nil {
			if repository := project.FindRepository(folder, homeFolders()); repository != nil {
				i = find(repository.Top)
			}
		}
		if i < 0 {
			return nil, fmt.Errorf("%s has no home, so nothing was deleted; see `openshell home list`", folder)
		}
		selected = append(selected, all[i])
	}
	return selected, nil
}
