package e2e

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/openshell/openshell/e2e/internal/testnet"
	"github.com/openshell/openshell/internal/asuser"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

func TestALongDownloadIsNotIdleness(t *testing.T) {
	w := newWorld(t)
	w.serve(api, func(reply http.ResponseWriter, _ *http.Request) {
		for range 35 {
			fmt.Fprint(reply, ".")
			reply.(http.Flusher).Flush()
			time.Sleep(100 * time.Millisecond)
		}
	})
	w.write("policy.yaml", rules(need(t, "curl"), readAPI))
	w.openshell("sandbox", "create", "--name", "box", "--policy", "policy.yaml", "--idle-timeout", "2s", "--detach",
		"--", "sh", "-c", "curl -s "+apiURL+" >got && touch done; sleep 3600").ok()
	box := sandbox{w, "box"}
	box.awaitPhase("Stopped")
	w.openshell("sandbox", "get", "box").says("Idle timeout: 2s (which stopped it)")
	box.logs().matches(`(?s)still in use.*HTTP:GET.*CONFIG:IDLE.*idle for 2s`)
	w.openshell("sandbox", "start", "box").ok()
	box.exec("ls", "done").ok()
}

func TestATTLEndsARun(t *testing.T) {
	newWorld(t).openshell("run", "--ttl", "2s", "--", "sleep", "3600").fails().says("ttl")
}

// tenantsImages asks an engine's driver as a shared gateway would.
func tenantsImages(w bedWorld) {
	const host = "pkg.example.com"
	check(w.t, w.Network.Serve(host, registry.New(registry.Logger(log.New(io.Discard, "", 0)))))
	push := func(policy string) {
		reference, err := name.ParseReference(host+"/app", name.Insecure)
		check(w.t, err)
		check(w.t, remote.Write(reference, w.image(v1.Config{}, w.busybox(), tree{"/etc/openshell/policy.yaml": policy})))
	}
	socket := filepath.Join(w.Home, "driver.sock")
	program := w.Command(w.ctx, filepath.Join(binDir, "openshell-driver-"+w.driver), "--listen", "unix:"+socket, "--state-dir", filepath.Join(w.Home, "driver"), "--exit-with-stdin")
	input, err := program.StdinPipe()
	check(w.t, err)
	check(w.t, program.Start())
	defer func() { input.Close(); check(w.t, program.Wait()) }()
	conn, err := grpc.NewClient("unix:"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.WaitForReady(true)),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return asuser.Dial(ctx, w.user, socket) }))
	check(w.t, err)
	defer conn.Close()
	wantPolicy := func(workspace, image, want string, open ...string) {
		w.t.Helper()
		stream, err := driverv1.NewDriverServiceClient(conn).PrepareImage(w.ctx, &driverv1.PrepareImageRequest{Image: image, Tenant: &driverv1.Tenant{Workspace: workspace, InternalCidrs: open}})
		check(w.t, err)
		message, err := stream.Recv()
		for err == nil && message.GetImage() == nil {
			message, err = stream.Recv()
		}
		if got := fmt.Sprint(string(message.GetImage().GetPolicy()), err); !strings.Contains(got, want) {
			w.t.Errorf("%s in %s: got %q, want %q", image, workspace, got, want)
		}
	}
	push("# first")
	wantPolicy("red", host+"/app", "OPENSHELL_INTERNAL_CIDRS")
	wantPolicy("red", host+"/app", "# first", testnet.Public.String())
	push("# second")
	wantPolicy("red", host+"/app", "# first", testnet.Public.String())
	wantPolicy("blue", host+"/app", "# second", testnet.Public.String())
	// The engine has it under this name, but is never asked for what a tenant names.
	tags := regexp.MustCompile(`localhost/openshell-tenant-\w+`).FindAllString(w.docker("images", "--format", "{{.Repository}}").ok().stdout, -1)
	if len(tags) != 2 {
		w.t.Fatalf("the engine has %q", tags)
	}
	wantPolicy("green", tags[0], "internal address", testnet.Public.String())
}
