package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/relay"
	"github.com/openshell/openshell/cli/internal/render"
	"github.com/openshell/openshell/internal/client/localgw"
	"github.com/openshell/openshell/internal/lazyregexp"
	"github.com/openshell/openshell/internal/safetext"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
	imagev1 "github.com/openshell/openshell/proto/openshell/image/v1"
)

// progressEvery is how often progress takes a line of its own where it cannot be redrawn.
const progressEvery = 5 * time.Second

// No image's name starts or ends like this.
var looksLikeFile = lazyregexp.New(`^[/.~]|/$|\.(tar|tar\.\w+|tgz)$|(^|/)(Docker|Container)file`)

// placeFlags say what a sandbox runs, and where.
type placeFlags struct {
	driver, from string
	pull         bool
}

func (f *placeFlags) register(cmd *cobra.Command) {
	parsedFlag(cmd, &f.driver, "driver", "NAME", "what runs the sandbox: local, docker, podman, kubernetes, vm or another that the gateway offers", func(name string) (string, error) {
		if name == "" {
			return "", errors.New("name a driver, or leave the flag out")
		}
		return name, nil
	})
	_ = cmd.RegisterFlagCompletionFunc("driver", cobra.FixedCompletions([]string{"local", "docker", "podman", "kubernetes", "vm"}, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	parsedFlag(cmd, &f.from, "from", "IMAGE", "run an image from a registry, or from a rootfs tar or docker save file", imageSource)
	cmd.Flags().BoolVar(&f.pull, "pull", false, "ask the registry for a newer image of that name")
}

// imageSource makes a file's path absolute, which is how the gateway tells it from a name.
func imageSource(text string) (string, error) {
	if text == "" {
		return "", errors.New("name an image, or leave the flag out")
	}
	if !looksLikeFile.MatchString(text) {
		return text, nil
	}
	switch info, err := os.Stat(text); {
	case err != nil:
		return "", fmt.Errorf("%w; give a tar file, or an image's name such as ubuntu:24.04", err)
	case info.IsDir() || strings.Contains(info.Name(), "Dockerfile") && !strings.Contains(info.Name(), ".t") || info.Name() == "Containerfile":
		return "", errors.New("nothing is built here; run `docker build -t NAME FOLDER`, then give --driver docker --from NAME, or the file that `docker save` writes")
	}
	return filepath.Abs(text)
}

// placement is what a sandbox will run on. The first two are nil for the local driver without an image.
type placement struct {
	driver *gatewayv1.Driver
	image  *imagev1.Image
	// shared means that the gateway serves other people.
	shared bool
}

// place reaches the gateway and has the image fetched. Until it returns, Ctrl-C may simply end us.
func (a *app) place(ctx context.Context, f placeFlags, spec *gatewayv1.SandboxSpec) (at placement, err error) {
	// The gateway has these variables too, but only as they were when it started.
	f.driver = cmp.Or(f.driver, os.Getenv(localgw.Variable(localgw.DefaultDriver)))
	spec.Driver, spec.Image = f.driver, f.from
	switch {
	case len(spec.GetMounts()) > 0:
		err = a.onlyHere("--mount", "copy files in with `openshell sandbox upload`")
	case len(spec.GetHostPorts()) > 0:
		err = a.onlyHere("--host-port", "leave it out")
	case filepath.IsAbs(f.from):
		err = a.onlyHere("--from FILE", "push the image to a registry")
	}
	if err = cmp.Or(err, a.connect()); err != nil {
		return at, err
	}
	status, err := a.client.Gateway.GetStatus(ctx, new(gatewayv1.GetStatusRequest))
	if err != nil {
		return at, err
	}
	a.trace("connected to the gateway")
	at.shared = status.GetShared()
	if offered := status.GetDrivers(); f == (placeFlags{}) && (len(offered) == 0 || offered[0] == "local") {
		return at, nil
	}
	if at.driver, err = a.client.Gateway.GetDriver(ctx, &gatewayv1.GetDriverRequest{Name: f.driver}); err != nil {
		return at, err
	}
	if usual := os.Getenv("OPENSHELL_DEFAULT_IMAGE"); usual != "" && f.from == "" && at.driver.GetDefaultImage() != "" {
		if spec.Image, err = imageSource(usual); err != nil {
			return at, fmt.Errorf("OPENSHELL_DEFAULT_IMAGE: %w", err)
		}
	}
	switch name := cmp.Or(spec.GetImage(), at.driver.GetDefaultImage()); {
	case name != "":
		at.image, err = a.prepareImage(ctx, &gatewayv1.PrepareImageRequest{Parent: a.parent(), Driver: f.driver, Image: name, Refresh: f.pull})
		if err != nil && f.from == "" {
			err = fmt.Errorf("%w\nThat is the %s driver's default image. Name another with --from or OPENSHELL_DEFAULT_IMAGE", err, at.driver.GetName())
		} else if others := status.GetDrivers(); err != nil && f.driver == "" && len(others) > 1 && !filepath.IsAbs(name) {
			err = fmt.Errorf("%w\nFor an image that only %s has, add --driver %[2]s", err, others[1])
		}
		a.trace("the image is ready")
	case f.pull:
		err = usagef("--pull needs an image; add --from")
	}
	return at, err
}

func (a *app) prepareImage(ctx context.Context, request *gatewayv1.PrepareImageRequest) (*imagev1.Image, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	meter := progressLine{to: a.stderr, subject: render.ShellWord(tilde(request.GetImage())), redraw: relay.IsTerminal(a.stderr)}
	defer meter.clear()
	stream, err := a.client.Sandboxes.PrepareImage(ctx, request)
	for err == nil {
		var message *imagev1.Preparation
		if message, err = stream.Recv(); message.GetImage() != nil {
			return message.GetImage(), nil
		} else if err == nil {
			meter.show(message.GetProgress())
		}
	}
	return nil, err
}

// progressLine is one line that is redrawn on a terminal, and a line now and then elsewhere.
type progressLine struct {
	to      io.Writer
	subject string
	redraw  bool
	// shown has when each activity was last reported.
	shown map[string]time.Time
}

func (p *progressLine) show(progress *imagev1.Progress) {
	activity, amount := safetext.Line(safetext.Clip(progress.GetActivity(), 20)), ""
	if done, total := float64(progress.GetDoneBytes())/1e6, float64(progress.GetTotalBytes())/1e6; total > 0 {
		amount = fmt.Sprintf(", %.1f of %.1f MB", done, total)
	} else if done > 0 {
		amount = fmt.Sprintf(", %.1f MB", done)
	}
	if p.shown == nil {
		p.shown = map[string]time.Time{}
	}
	switch {
	case p.redraw:
		// With wrapping off, a long name cannot take a second line.
		fmt.Fprintf(p.to, "\r\x1b[K\x1b[?7lopenshell: %s %s%s\x1b[?7h", activity, p.subject, amount)
	case time.Since(p.shown[activity]) >= progressEvery:
		fmt.Fprintf(p.to, "openshell: %s %s%s\n", activity, p.subject, amount)
	default:
		return
	}
	p.shown[activity] = time.Now()
}

func (p *progressLine) clear() {
	if p.redraw && p.shown != nil {
		fmt.Fprint(p.to, "\r\x1b[K")
	}
}
