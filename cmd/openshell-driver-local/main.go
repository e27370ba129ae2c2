// Command openshell-driver-local builds a sandbox's fence for the local driver.
package main

import (
	"os"
	"runtime"

	"github.com/openshell/openshell/drivers/local/stage"
)

// Locking in init keeps main on the first thread, which stage.Main needs.
func init() { runtime.LockOSThread() }

func main() { os.Exit(stage.Main(os.Args[1:])) }
