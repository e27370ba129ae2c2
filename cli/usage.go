package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func printUsage(cmd *cobra.Command) error {
	var members strings.Builder
	for _, member := range cmd.Commands() {
		if member.IsAvailableCommand() {
			fmt.Fprintf(&members, "  %-12s %s\n", member.Name(), member.Short)
		}
	}
	var sections []string
	for _, section := range [][2]string{
		{"Usage", "  " + cmd.UseLine()},
		{"Alias", "  " + strings.Join(cmd.Aliases, ", ")},
		{"Examples", cmd.Example},
		{"Commands", members.String()},
		{"Flags", flagTable(cmd.LocalFlags())},
		{"Global flags", flagTable(cmd.InheritedFlags())},
	} {
		if body := strings.TrimRight(section[1], " \n"); body != "" {
			sections = append(sections, section[0]+":\n"+body+"\n")
		}
	}
	_, err := fmt.Fprint(cmd.OutOrStderr(), strings.Join(sections, "\n"))
	return err
}

func flagTable(flags *pflag.FlagSet) string {
	var table strings.Builder
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		value, usage := pflag.UnquoteUsage(flag)
		name := "    --" + flag.Name
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", --" + flag.Name
		}
		if flag.NoOptDefVal == "" {
			name += " " + value
			if flag.DefValue != "" && flag.DefValue != "0" && flag.DefValue != "[]" {
				usage += " (default: " + flag.DefValue + ")"
			}
		}
		const column = 30
		if len(name) > column {
			name += "\n" + strings.Repeat(" ", column+2)
		}
		fmt.Fprintf(&table, "  %-*s %s\n", column, name, usage)
	})
	return table.String()
}
