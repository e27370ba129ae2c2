// Command brokendriver is a driver with one flaw, to show that the conformance suite notices.
// Its first word names the flaw, and the driver contract's flags follow.
package main

import (
	"context"
	"flag"
	"io"
	"log"
	"os"
	"runtime"

	"google.golang.org/grpc"

	"github.com/openshell/openshell/drivers/local"
	"github.com/openshell/openshell/e2e/internal/testnet"
	"github.com/openshell/openshell/internal/listen"
	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/sibling"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

const maxRequestBytes = 4 << 20

// The stage's capabilities belong to the thread that executes the runtime.
func init() { runtime.LockOSThread() }

func main() {
	if len(os.Args) < 2 || testnet.Outside() {
		log.Fatal("this driver is broken on purpose, and runs only in the tests' private network")
	}
	if os.Args[1] == stageWord {
		log.Fatal(stage(os.Args[2]))
	}
	if err := serve(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func serve(flaw string, args []string) error {
	var config local.Config
	address := flag.String("listen", "", "")
	flag.StringVar(&config.StateDir, "state-dir", "", "")
	flag.Func("hide", "", func(dir string) error {
		config.Hidden = append(config.Hidden, dir)
		return nil
	})
	flag.Bool("exit-with-stdin", true, "")
	err := flag.CommandLine.Parse(args)
	if err == nil {
		config.ProgramDir, err = sibling.Dir()
	}
	if err != nil {
		return err
	}
	var driver driverv1.DriverServiceServer = &naive{flaw: flaw, config: config, sandboxes: map[string]*naiveSandbox{}}
	if leak := leaks[flaw]; leak != nil {
		inner, err := local.New(config)
		if err != nil {
			return err
		}
		driver = leaky{inner, leak, config.StateDir}
	}
	listener, err := listen.On(*address, mtls.Files{})
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	return listener.Serve(context.Background(), maxRequestBytes, func(registrar grpc.ServiceRegistrar) {
		driverv1.RegisterDriverServiceServer(registrar, driver)
	})
}
