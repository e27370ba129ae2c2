package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/openshell/openshell/cli/internal/hostpath"
	"github.com/openshell/openshell/cli/internal/render"
	"github.com/openshell/openshell/internal/lazyregexp"
	"github.com/openshell/openshell/internal/mtls"
	"github.com/openshell/openshell/internal/pki"
)

const (
	maxCertificateDays = 3650
	usersFolder        = "users"
	// unseenFolder is one that the local driver shows to no sandbox.
	unseenFolder = "/var/lib/openshell-certs"
)

var (
	certificateHost = lazyregexp.New(`^(\*\.)?[A-Za-z0-9_][\w-]{0,62}(\.[\w-]{1,63})*$`)
	// A holder's name is also its folder's.
	certificateServer = lazyregexp.New(`^[a-z][a-z0-9-]{0,62}$`)
	certificateUser   = lazyregexp.New(`^[A-Za-z0-9][\w.@+-]{0,63}$`)
)

type certificateRecord struct {
	Name    string `json:"name"`
	Folder  string `json:"folder"`
	Created bool   `json:"created"`
}

type certsFlags struct {
	dir, format string
	days        int
}

func (f *certsFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.dir, "dir", "certs", "the `FOLDER` of the authority")
	cmd.Flags().IntVar(&f.days, "days", 365, "make certificates that last `N` days")
	outputFlag(cmd, &f.format)
}

func (f *certsFlags) expiry() (time.Time, error) {
	if f.days < 1 || f.days > maxCertificateDays {
		return time.Time{}, usagef("--days must be from 1 to %d", maxCertificateDays)
	}
	return time.Now().AddDate(0, 0, f.days), nil
}

func (a *app) certsCommand() *cobra.Command {
	return group("certs", "", "Make a certificate authority and certificates for a trial of the services apart",
		"  openshell certs init --host gateway.example.com\n  openshell certs user alice --admin", a.certsInitCommand(), a.certsUserCommand())
}

func (a *app) certsInitCommand() *cobra.Command {
	var flags certsFlags
	var hosts, servers []string
	cmd := &cobra.Command{
		Use: "init [flags]", Short: "Make an authority, and a certificate for each service", Args: atMost(0),
		Long: `Make ca.crt and ca.key, and a folder with ca.crt, tls.crt and tls.key for each of gateway, credstore, audit, prover and driver.
Each is valid for its service's name, for loopback, and for every --host. Nothing is overwritten: to renew one, remove its folder and run this again.
Keep them out of /etc, /opt and /usr, which the local driver shows to sandboxes.`,
		Example: "  openshell certs init\n  openshell certs init --dir " + unseenFolder + " --host gateway.example.com --host 192.0.2.10 --server vault",
		RunE: func(*cobra.Command, []string) error {
			until, err := flags.expiry()
			if err = cmp.Or(err, checkCertificateNames(hosts, servers)); err != nil {
				return err
			}
			a.warnIfShown(flags.dir)
			records, err := issueServers(flags.dir, append(slices.Clone(pki.Services), servers...), hosts, until)
			if err != nil {
				return err
			}
			return a.output(flags.format, map[string]any{"authority": filepath.Join(flags.dir, "ca.crt"), "certificates": records}, func() error {
				rows := [][]string{{"NAME", "FOLDER", "STATE"}}
				for _, r := range records {
					rows = append(rows, []string{r.Name, r.Folder, map[bool]string{true: "made", false: "kept as it was"}[r.Created]})
				}
				defer a.say("Whoever has %s can pose as anyone; give each service only its own folder.", filepath.Join(flags.dir, "ca.key"))
				return render.Table(a.stdout, rows)
			})
		},
	}
	flags.register(cmd)
	cmd.Flags().StringSliceVar(&hosts, "host", nil, "a further `NAME` or IP address at which services are reached (repeatable)")
	cmd.Flags().StringSliceVar(&servers, "server", nil, "also make a plain certificate for the server with this `NAME`, such as postgres (repeatable)")
	return cmd
}

// warnIfShown is for a folder of keys, which need not exist yet.
func (a *app) warnIfShown(folder string) {
	if here, err := os.Getwd(); err == nil && !filepath.IsAbs(folder) {
		folder = here + "/" + folder
	}
	route, err := hostpath.Follow(filepath.Clean(folder))
	if err != nil && route.Real == "/" {
		route.Real = filepath.Clean(folder)
	}
	if hostpath.IsSystem(route.Real) {
		a.warn(fmt.Sprintf("%s is in a system folder, which the local driver shows to sandboxes: they can read any key there that the driver's account can. Use a folder such as %s", filepath.Clean(folder), unseenFolder))
	}
}

func checkCertificateNames(hosts, servers []string) error {
	for _, host := range hosts {
		if net.ParseIP(host) == nil && !certificateHost.MatchString(host) {
			return usagef("--host %q is neither a host name nor an IP address; give it with no scheme or port", host)
		}
	}
	for _, server := range servers {
		if !certificateServer.MatchString(server) || server == usersFolder || slices.Contains(pki.Services, server) {
			return usagef("--server %q needs a name of small letters, digits and dashes, other than %s and %s", server, strings.Join(pki.Services, ", "), usersFolder)
		}
	}
	return nil
}

// issueServers makes what is missing. It fails if nothing is, or if a certificate that it would keep is not what was asked for.
func issueServers(dir string, names, hosts []string, until time.Time) (records []certificateRecord, err error) {
	for _, name := range names {
		record := certificateRecord{Name: name, Folder: filepath.Join(dir, name)}
		files := pki.In(record.Folder)
		if _, err := os.Lstat(files.Certificate); errors.Is(err, fs.ErrNotExist) {
			record.Created = true
		} else if err := checkKept(files, filepath.Join(dir, "ca.crt"), hosts); err != nil {
			return nil, fmt.Errorf("%s is there already, but will not do (%w); nothing is overwritten, so remove that folder or give another --dir", record.Folder, err)
		}
		if !slices.Contains(records, record) {
			records = append(records, record)
		}
	}
	if !slices.ContainsFunc(records, func(r certificateRecord) bool { return r.Created }) {
		return nil, fmt.Errorf("%s has every certificate already, and nothing is overwritten; remove the folder of one to renew it, or give another --dir", dir)
	}
	authority, err := pki.Create(dir)
	if errors.Is(err, fs.ErrExist) {
		authority, err = pki.Open(dir)
	}
	for _, r := range records {
		if err == nil && r.Created {
			err = authority.Server(r.Folder, r.Name, hosts, until)
		}
	}
	return records, err
}

func checkKept(files mtls.Files, authorityFile string, hosts []string) error {
	_, chain, err := mtls.Public(files.Certificate, files.Key, false)
	if err != nil {
		return err
	}
	authority, err := mtls.LoadAuthority(authorityFile)
	for _, host := range append([]string{""}, hosts...) {
		if err == nil {
			err = mtls.Verify(chain, authority, host)
		}
	}
	return err
}

func (a *app) certsUserCommand() *cobra.Command {
	var flags certsFlags
	var out string
	var admin bool
	cmd := &cobra.Command{
		Use: "user NAME [flags]", Short: "Make a user's certificate", Args: atMost(1),
		Long:    "Make a folder with ca.crt, tls.crt and tls.key, with which NAME logs in to a gateway that trusts the authority of `certs init`.",
		Example: "  openshell certs user alice --admin\n  openshell certs user bob --days 30 --out bob",
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 || !certificateUser.MatchString(args[0]) {
				return usagef("give the user's name, of up to 64 letters, digits and . _ @ + -")
			}
			until, err := flags.expiry()
			if err != nil {
				return err
			}
			authority, err := pki.Open(flags.dir)
			if errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("%s holds no authority; run `openshell certs init`, or give its --dir", flags.dir)
			} else if err != nil {
				return err
			}
			record, role := certificateRecord{args[0], cmp.Or(out, filepath.Join(flags.dir, usersFolder, args[0])), true}, mtls.UserRole
			if admin {
				role = mtls.AdminRole
			}
			a.warnIfShown(record.Folder)
			if err := authority.User(record.Folder, record.Name, role, until); errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("%s has a certificate already, and nothing is overwritten; remove it, or give another folder with --out", record.Folder)
			} else if err != nil {
				return err
			}
			return a.output(flags.format, record, func() error {
				return a.print("✓ Made the certificate of %s (%s) in %s", record.Name, role, record.Folder)
			})
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&admin, "admin", false, "make the user a platform admin")
	cmd.Flags().StringVar(&out, "out", "", "the `FOLDER` to write (default: users/NAME beside the authority)")
	return cmd
}
