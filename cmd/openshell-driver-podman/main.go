// Command openshell-driver-podman runs sandboxes on Podman. A gateway starts it when it is needed.
package main

import (
	"os"

	"github.com/openshell/openshell/drivers/podman"
)

func main() { os.Exit(podman.Main(os.Args[1:])) }
