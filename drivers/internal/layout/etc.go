package layout

// ResolvConf names the runtime's own name server.
const ResolvConf = "nameserver 127.0.0.53\n"

// CABundles are where distributions keep the roots that clients trust by default.
// The first is the one to provide where there is none.
var CABundles = []string{
	"/etc/ssl/certs/ca-certificates.crt",                // Debian, Alpine, Arch
	"/etc/ssl/cert.pem",                                 // Alpine, Arch
	"/etc/pki/tls/certs/ca-bundle.crt",                  // Fedora
	"/etc/pki/tls/cert.pem",                             // Fedora
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // Fedora
	"/etc/ssl/ca-bundle.pem",                            // SUSE
}

// Hosts returns a sandbox's /etc/hosts.
func Hosts(hostname string) string {
	return "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.0.1\t" + hostname + "\n"
}
