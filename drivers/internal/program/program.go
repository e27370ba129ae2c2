// Package program runs a driver as openshell-driver-NAME, with the flags that the contract fixes.
package program

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"

	"github.com/openshell/openshell/internal/listen"
	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/pki"
	"github.com/openshell/openshell/internal/safetext"
	"github.com/openshell/openshell/internal/sibling"
	"github.com/openshell/openshell/internal/supervisorenv"
	"github.com/openshell/openshell/internal/version"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

const (
	maxRequestBytes = 4 << 20
	// lockWait outlasts a predecessor whose gateway has just gone.
	lockWait, lockPoll = 10 * time.Second, 10 * time.Millisecond
)

// Settings are what every driver is given. Their paths are absolute.
type Settings struct {
	StateDir, ProgramDir string
	// Hidden are the folders that no sandbox may see.
	Hidden        []string
	SupervisorEnv []string
	Logger        *slog.Logger
}

// Driver leaves its sandboxes running when it is closed.
type Driver interface {
	driverv1.DriverServiceServer
	io.Closer
}

type arguments struct {
	Settings
	address      string
	tls          mtls.Files
	endWithInput bool
}

// Main serves the driver that open returns, and returns an exit status.
func Main(name string, words []string, open func(context.Context, Settings) (Driver, error)) int {
	name = "openshell-driver-" + name
	var args arguments
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	flags.StringVar(&args.address, "listen", "", "unix:PATH, or HOST:PORT with the --tls flags (required)")
	flags.StringVar(&args.StateDir, "state-dir", "", "the driver's own `folder` (required)")
	flags.Func("hide", "a `folder` that no sandbox may see, such as the gateway's state (repeatable)", func(folder string) error {
		folder, err := filepath.Abs(folder)
		args.Hidden = append(args.Hidden, folder)
		return err
	})
	flags.BoolVar(&args.endWithInput, "exit-with-stdin", false, "exit when standard input ends")
	flags.StringVar(&args.tls.Certificate, "tls-cert", "", "PEM `file` with the certificate to show")
	flags.StringVar(&args.tls.Key, "tls-key", "", "PEM `file` with its key")
	flags.StringVar(&args.tls.Authority, "tls-client-ca", "", "PEM `file` with the authority that signs the gateway's certificate")
	showVersion := flags.Bool("version", false, "print the version")
	switch err := flags.Parse(words); {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		return 2
	case *showVersion:
		fmt.Println(name, version.Current)
		return 0
	case args.address == "" || args.StateDir == "" || flags.NArg() > 0:
		fmt.Fprintf(os.Stderr, "%s: give --listen and --state-dir, and no other word. A gateway starts this program by itself; see --help\n", name)
		return 2
	}
	if err := args.serve(open); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %s\n", name, safetext.Line(err.Error()))
		return 1
	}
	return 0
}

func (a arguments) serve(open func(context.Context, Settings) (Driver, error)) (err error) {
	// Tokens pass through its memory.
	if err := unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT)
	defer stop()
	// Its diagnostics may go to a gateway that has died.
	signal.Ignore(unix.SIGPIPE)
	if a.endWithInput {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			stop()
		}()
	}
	if a.StateDir, err = filepath.Abs(a.StateDir); err != nil {
		return err
	}
	if a.tls.Key != "" {
		key, err := filepath.Abs(a.tls.Key)
		if err != nil {
			return err
		}
		a.Hidden = append(a.Hidden, pki.PrivateFolder(key))
	}
	if a.ProgramDir, err = sibling.Dir(); err != nil {
		return err
	}
	a.SupervisorEnv, a.Logger = supervisorenv.Current(), slog.New(slog.NewTextHandler(os.Stderr, nil))
	lock, err := claim(a.StateDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	driver, err := open(ctx, a.Settings)
	if err != nil {
		return err
	}
	defer driver.Close()
	listener, err := listen.On(a.address, a.tls)
	if err != nil {
		return err
	}
	// A watch never ends by itself, and would hold up the exit.
	defer context.AfterFunc(ctx, func() { driver.Close() })()
	return listener.Serve(ctx, maxRequestBytes, func(registrar grpc.ServiceRegistrar) {
		driverv1.RegisterDriverServiceServer(registrar, driver)
	})
}

// claim keeps other drivers from a state folder until the file is closed.
func claim(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for start := time.Now(); unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil; time.Sleep(lockPoll) {
		if time.Since(start) > lockWait {
			lock.Close()
			return nil, fmt.Errorf("another driver is using %s; stop it, or give another --state-dir", dir)
		}
	}
	return lock, nil
}
