// Command openshell-driver-docker runs sandboxes on Docker. A gateway starts it when it is needed.
package main

import (
	"os"

	"github.com/openshell/openshell/drivers/docker"
)

func main() { os.Exit(docker.Main(os.Args[1:])) }
