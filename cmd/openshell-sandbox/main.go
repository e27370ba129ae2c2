// Command openshell-sandbox is PID 1 of a sandbox. Drivers start it; people do not.
package main

import (
	"os"

	"github.com/openshell/openshell/sandbox"
)

func main() {
	os.Exit(sandbox.Main(os.Args[1:]))
}
