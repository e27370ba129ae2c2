package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/openshell/openshell/e2e/internal/harness"
	"github.com/openshell/openshell/e2e/internal/testnet"
)

const (
	squidProgram = "/usr/sbin/squid"
	squidAddress = "127.0.0.1:3128"
	squidWait    = 20 * time.Second
	nobody       = 65534

	// Squid judges and logs each request, but puts in no key and masks nothing. Bumping before it has
	// dialled lets it pool its connections to the server, as we do. Its certificates are P-256, like ours.
	squidTemplate = `http_port ` + squidAddress + ` ssl-bump tls-cert=%[1]s/signer.pem generate-host-certificates=on dynamic_cert_mem_cache_size=16MB
sslcrtd_program /usr/lib/squid/security_file_certgen
sslcrtd_children 1
ssl_bump bump all
tls_outgoing_options cafile=%[1]s/roots.pem
acl bench dstdomain -n ` + host + `
acl reading method CONNECT GET HEAD OPTIONS
http_access allow bench reading
http_access deny all
cache deny all
cache_mem 0
read_ahead_gap 1 MB
access_log stdio:%[1]s/access.log buffer-size=64KB
buffered_logs on
cache_log /dev/null
pid_filename none
netdb_filename none
pinger_enable off
visible_hostname bench
shutdown_lifetime 0 seconds
`
)

// startSquid runs Debian's squid-openssl with TLS bumping, until stop is called.
func startSquid(ctx context.Context, user *harness.User) (_ contender, stop func() error, err error) {
	dir, err := os.MkdirTemp("", "squid")
	if err != nil {
		return contender{}, nil, err
	}
	defer func() {
		if err != nil {
			os.RemoveAll(dir)
		}
	}()
	if err := configureSquid(dir, user.Network.CA); err != nil {
		return contender{}, nil, err
	}
	// The name keeps its shared memory apart from that of any other Squid.
	cmd := exec.CommandContext(ctx, squidProgram, "-N", "-d", "1", "-n", filepath.Base(dir), "-f", filepath.Join(dir, "squid.conf"))
	var said bytes.Buffer
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = dir, &said, time.Second
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		err = os.Chown(dir, nobody, nobody)
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return contender{}, nil, fmt.Errorf("start Squid (Debian's package is squid-openssl): %w", err)
	}
	stop = func() error { return errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait(), os.RemoveAll(dir)) }
	for deadline := time.Now().Add(squidWait); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", squidAddress); err == nil {
			conn.Close()
			return contender{"Squid, bumped", []string{"env", "HTTPS_PROXY=http://" + squidAddress, "SSL_CERT_FILE=" + dir + "/authority.pem"}}, stop, nil
		}
	}
	err = stop()
	return contender{}, nil, errors.Join(err, fmt.Errorf("no Squid listens on %s: %s", squidAddress, &said))
}

func configureSquid(dir string, public *testnet.CA) error {
	own, err := testnet.NewCA()
	if err != nil {
		return err
	}
	key, err := own.KeyPEM()
	for name, content := range map[string][]byte{
		"squid.conf": fmt.Appendf(nil, squidTemplate, dir), "roots.pem": public.PEM(), "authority.pem": own.PEM(), "signer.pem": append(own.PEM(), key...),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	return err
}
