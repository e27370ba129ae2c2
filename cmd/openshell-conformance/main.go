// Command openshell-conformance checks a sandbox driver. See package conformance.
package main

import (
	"os"

	"github.com/openshell/openshell/drivers/conformance"
)

func main() { os.Exit(conformance.Main(os.Args[1:])) }
