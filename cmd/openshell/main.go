// Command openshell runs programs in sandboxes and manages their policies.
package main

import (
	"os"

	"github.com/openshell/openshell/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
