package e2e

import (
	"bufio"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/openshell/openshell/internal/vaulttest"
)

func TestKeysInVault(t *testing.T) {
	for _, backend := range []string{"vault-kv", "sql-transit"} {
		t.Run(backend, func(t *testing.T) {
			vault := vaulttest.Start(t)
			w := newWorld(t)
			w.Env = append(w.Env, "OPENSHELL_CREDSTORE_BACKEND="+backend, "OPENSHELL_VAULT_ADDR="+vault.Address(), "OPENSHELL_VAULT_SECRET_FILE="+vault.TokenFile)
			keys := w.serveKeys(api)
			w.provide(profile(inAuthorization, readAPI))
			call := []string{"run", "--provider", "api", "--", "sh", "-c", callAPI + apiURL}
			w.openshell(call...).prints("hello")

			unseal := vault.Seal()
			w.withKey("replacement", "provider", "update", "api", "--from-existing").exits(1).says("sealed")
			w.openshell(call...).says("sealed", "credential_unavailable")
			unseal()
			w.eventually("the old key works again", func() bool { return w.openshell(call...).stdout == "hello\n" })
			keys.are(t, markedKey, markedKey)
		})
	}
}

func TestLostKeyFile(t *testing.T) {
	w := newWorld(t)
	keys := w.serveKeys(api)
	w.provide(profile(inAuthorization, readAPI))
	keyFile := filepath.Join(w.State, "credstore/credentials.key")
	check(t, os.Rename(keyFile, keyFile+".backup"))
	w.withKey("replacement", "provider", "update", "api", "--from-existing").exits(1).says(keyFile, "restore")
	box := w.sandbox("", "--provider", "api")
	w.openshell("sandbox", "provider", "status", "box", "api").says("failed", keyFile)

	check(t, os.Rename(keyFile+".backup", keyFile))
	w.eventually("the sandbox has its key", func() bool { return box.sh(callAPI+apiURL).stdout == "hello\n" })
	keys.are(t, markedKey)
}

func TestLostCredentialsDatabase(t *testing.T) {
	w := newWorld(t)
	w.Env = append(w.Env, "OPENSHELL_CREDSTORE_BACKEND=sql")
	keys := w.serveKeys(api)
	dir := filepath.Join(w.State, "credstore")
	call := []string{"run", "--provider", "api", "--", "sh", "-c", callAPI + apiURL}
	update := []string{"provider", "update", "api", "--from-existing"}
	whileStopped := func(script string) {
		w.openshell("gateway", "stop").ok()
		w.host(script)
	}
	w.openshell("run", "--", "true").ok()
	whileStopped("test ! -e " + dir)
	w.provide(profile(inAuthorization, readAPI))

	whileStopped("cp -a " + dir + " " + dir + ".backup && rm " + dir + "/credentials.db*")
	w.openshell(call...).says("does not have the value", "create it again")
	w.withKey("replacement", update...).exits(1).says("restore credentials.db", "delete every provider")

	whileStopped("rm -r " + dir + " && mv " + dir + ".backup " + dir)
	w.withKey(markedKey, update...).ok()

	whileStopped("rm " + dir + "/credentials.db*")
	w.openshell("provider", "delete", "api").ok().says("lost")
	w.withKey(markedKey, "provider", "create", "--name", "api", "--type", "api", "--from-existing").ok().says("store: sql database ")
	w.openshell(call...).prints("hello")
	keys.are(t, markedKey)
}

func TestCredentialStoreRunsApart(t *testing.T) {
	w := newWorld(t)
	keys := w.serveKeys(api)
	dir := filepath.Join(w.Home, "store")
	store := w.Command(w.ctx, binDir+"/openshell-credstore", "--dir", dir)
	announced, err := store.StdoutPipe()
	check(t, err)
	check(t, store.Start())
	line, _, err := bufio.NewReader(announced).ReadLine()
	check(t, err)
	address := string(line)
	w.Env = append(w.Env, address)
	w.finish(w.Command(w.ctx, binDir+"/openshell-credstore", "--dir", dir)).exits(1).says("another service")

	w.provide(profile(inAuthorization, readAPI))
	w.openshell("run", "--provider", "api", "--mount", w.Home, "--", "sh", "-c", "ls "+dir+"; "+callAPI+apiURL).prints("hello")
	keys.are(t, markedKey)
	w.host("test -s " + dir + "/credentials.db && test ! -e " + w.State + "/credstore")

	check(t, store.Process.Signal(syscall.SIGTERM))
	check(t, store.Wait())
	w.withKey("replacement", "provider", "update", "api", "--from-existing").exits(1).says("start openshell-credstore")

	// The built-in store has the same back end, and is still another store.
	w.openshell("gateway", "stop").ok()
	w.Env = slices.DeleteFunc(w.Env, func(entry string) bool { return entry == address })
	w.withKey("replacement", "provider", "update", "api", "--from-existing").exits(1).says("those of provider api are in", "OPENSHELL_CREDSTORE_")
	w.openshell("provider", "delete", "api").ok().says("still in")
}

func TestKeysNeverLandInAnotherStoreUnnoticed(t *testing.T) {
	vault := vaulttest.Start(t)
	w := newWorld(t)
	local := slices.Clip(w.Env)
	inVault := slices.Concat(local, []string{
		"OPENSHELL_CREDSTORE_BACKEND=vault-kv", "OPENSHELL_VAULT_ADDR=" + vault.Address(), "OPENSHELL_VAULT_SECRET_FILE=" + vault.TokenFile,
	})
	create := func(name string) result {
		return w.withKey(markedKey, "provider", "create", "--name", name, "--type", "api", "--from-existing")
	}
	restartWith := func(env []string) {
		w.openshell("gateway", "stop").ok()
		w.Env = env
		w.openshell("gateway", "start").ok()
	}
	vaultHasKeys := func() bool {
		listed, err := vault.Logical().List("secret/metadata/openshell/default")
		check(t, err)
		return listed != nil
	}
	w.openshell("profile", "import", "-f", w.write("profile.yaml", profile(inAuthorization, readAPI))).ok()
	w.Env = inVault
	create("first").exits(1).says("openshell gateway stop")
	restartWith(inVault)
	create("first").ok().says("vault-kv")

	restartWith(local)
	create("second").exits(1).says("those of provider first are in")
	w.openshell("provider", "delete", "first").ok().says("still in")
	if !vaultHasKeys() {
		t.Fatal("the key was never in Vault")
	}
	restartWith(inVault)
	w.eventually("the key has left Vault", func() bool { return !vaultHasKeys() })
}
