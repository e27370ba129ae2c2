package keyring

import (
	"bytes"
	"crypto/ed25519"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
	"github.com/openshell/openshell/internal/signing"
	"github.com/openshell/openshell/internal/sqlstore"
	"github.com/openshell/openshell/internal/token"
)

var run = token.Subject{Workspace: "default", SandboxUID: "lab-uid", Generation: 2}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// bench is a database from before tokens expired, in which run is under way, and a clock.
type bench struct {
	t   *testing.T
	dir string
	now time.Time
}

func newBench(t *testing.T) *bench {
	t.Parallel()
	b := &bench{t: t, dir: t.TempDir(), now: time.Now()}
	released := fstest.MapFS{}
	for _, path := range must(filepath.Glob("../store/migrations/0000[1-4]_*.sql")) {
		released["migrations/"+filepath.Base(path)] = &fstest.MapFile{Data: must(os.ReadFile(path))}
	}
	db := must(sqlstore.Open(t.Context(), b.dir+"/gateway.db", released))
	defer db.Close()
	must(0, db.Write(t.Context(), func(tx *sqlstore.Tx) error {
		return tx.Exec(`INSERT INTO sandboxes VALUES ($1, $2, 'lab', NULL, 'running', 'launched', $3, '', '', x'', x'')`, run.SandboxUID, run.Workspace, run.Generation)
	}))
	return b
}

// replica has a connection of its own, and so hears no notice of another's.
func (b *bench) replica() *Keyring {
	db := must(store.Open(b.t.Context(), b.dir+"/gateway.db"))
	b.t.Cleanup(func() { db.Close() })
	k := must(Open(b.t.Context(), Config{DB: db, OldKeyFile: b.dir + "/signing-key.json"}))
	k.now = func() time.Time { return b.now }
	return k
}

func (b *bench) sign(k *Keyring) string { return must(k.SessionToken(b.t.Context(), run)) }

func (b *bench) rotate(k *Keyring, revoke bool) error {
	return k.config.DB.Write(b.t.Context(), func(tx store.Tx) error { return k.Rotate(tx, revoke) })
}

func (b *bench) exec(k *Keyring, statement string) {
	must(0, k.config.DB.DB.Write(b.t.Context(), func(tx *sqlstore.Tx) error { return tx.Exec(statement) }))
}

func (b *bench) accepts(k *Keyring, signed string) {
	b.t.Helper()
	if got, err := k.VerifySession(b.t.Context(), signed); err != nil || got != run {
		b.t.Errorf("got %v, %v", got, err)
	}
}

func (b *bench) refuses(k *Keyring, signed string) {
	b.t.Helper()
	if got, err := k.VerifySession(b.t.Context(), signed); !fault.Unauthenticated.Is(err) {
		b.t.Errorf("got %v, %v; want a refusal", got, err)
	}
}

func TestEveryPairOfBootstrapsStaysGoodOnEveryReplica(t *testing.T) {
	b := newBench(t)
	one, other := b.replica(), b.replica()
	var renewals []string
	for _, k := range []*Keyring{one, other, one} {
		runtime, supervisor, err := k.Bootstraps(t.Context(), run)
		must(0, err)
		must(token.Verify(runtime.GetGatewayPublicKey(), token.Channel, supervisor.GetChannelToken()))
		b.accepts(other, supervisor.GetSessionToken())
		b.refuses(other, supervisor.GetChannelToken())
		b.refuses(other, supervisor.GetRenewalToken())
		if _, err := k.VerifyRenewal(t.Context(), supervisor.GetSessionToken()); !fault.Unauthenticated.Is(err) {
			t.Errorf("a session token renews: %v", err)
		}
		renewals = append(renewals, supervisor.GetRenewalToken())
		must(0, b.rotate(k, true))
	}
	for _, renewal := range renewals {
		if got := must(other.VerifyRenewal(t.Context(), renewal)); got != run {
			t.Errorf("got %v", got)
		}
	}
	next := run
	next.Generation++
	_, _, err := one.Bootstraps(t.Context(), next)
	must(0, err)
	if _, err := other.VerifyRenewal(t.Context(), renewals[0]); !fault.Unauthenticated.Is(err) {
		t.Errorf("an earlier generation renews: %v", err)
	}
}

func TestTheDatabaseHoldsNothingThatSignsOrRenews(t *testing.T) {
	b := newBench(t)
	k := b.replica()
	_, supervisor, err := k.Bootstraps(t.Context(), run)
	must(0, err)
	var stored []byte
	for _, path := range must(filepath.Glob(b.dir + "/*")) {
		stored = append(stored, must(os.ReadFile(path))...)
	}
	if !bytes.Contains(stored, k.signer.key.Public) || !bytes.Contains(stored, digest(supervisor.GetRenewalToken())) {
		t.Fatal("the search misses what is stored")
	}
	if bytes.Contains(stored, k.signer.key.private.Seed()) || bytes.Contains(stored, []byte(supervisor.GetRenewalToken())) {
		t.Error("a secret is stored")
	}
}

func TestTokensExpireAndKeysRotateByThemselves(t *testing.T) {
	b := newBench(t)
	k := b.replica()
	first := b.sign(k)
	leaked := k.signer.key
	b.now = b.now.Add(livesPerKey*defaultTokenLife - time.Minute)
	b.refuses(k, first)
	last := b.sign(k)
	b.now = b.now.Add(defaultTokenLife)
	if must(token.KeyID(last)) != leaked.ID || must(token.KeyID(b.sign(k))) == leaked.ID {
		t.Error("the key did not sign for just its own life")
	}
	b.accepts(k, last)
	b.now = b.now.Add(2 * time.Minute)
	b.refuses(k, must(token.SignSession(leaked.private, leaked.ID, run, b.now, time.Hour)))
	b.sign(b.replica())
	if must(k.published(t.Context(), leaked.ID)) != nil {
		t.Error("a spent key is kept")
	}
}

func TestRotationAndRevocationReachEveryReplica(t *testing.T) {
	b := newBench(t)
	one, deaf := b.replica(), b.replica()
	before := b.sign(deaf)
	must(0, b.rotate(one, false))
	after := b.sign(deaf)
	if must(token.KeyID(before)) == must(token.KeyID(after)) {
		t.Error("a retired key still signs")
	}
	for _, k := range []*Keyring{one, deaf} {
		b.accepts(k, before)
		b.accepts(k, after)
	}
	must(0, b.rotate(one, true))
	b.refuses(one, before)
	b.refuses(one, after)
	b.accepts(one, b.sign(deaf))
	b.now = b.now.Add(maxKeyAge + 1)
	b.refuses(deaf, after)
}

func TestFailureOfTheDatabaseRefusesNoToken(t *testing.T) {
	b := newBench(t)
	k := b.replica()
	_, supervisor, err := k.Bootstraps(t.Context(), run)
	must(0, err)
	k.config.DB.Close()
	_, errSession := k.VerifySession(t.Context(), supervisor.GetSessionToken())
	_, errRenewal := k.VerifyRenewal(t.Context(), supervisor.GetRenewalToken())
	_, errSigning := k.SessionToken(t.Context(), run)
	for _, err := range []error{errSession, errRenewal, errSigning} {
		if err == nil || fault.Unauthenticated.Is(err) {
			t.Errorf("got %v", err)
		}
	}
}

func TestOldKeyIsGoodOnlyForRunsFromBeforeTheUpgrade(t *testing.T) {
	b := newBench(t)
	key := must(signing.Load(b.dir + "/signing-key.json"))
	old, k := must(token.Sign(key, token.Session, run)), b.replica()
	must(0, b.rotate(k, false))
	b.now = b.now.Add(1000 * time.Hour)
	b.accepts(k, old)
	later := run
	later.Generation++
	b.refuses(k, must(token.Sign(key, token.Session, later)))
	b.refuses(k, must(token.Sign(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), token.Session, run)))

	if err := b.rotate(k, true); !fault.InUse.Is(err) || !strings.Contains(err.Error(), "(lab)") {
		t.Errorf("a revocation that would end a sandbox gave %v", err)
	}
	b.exec(k, `UPDATE sandboxes SET stage = 'over'`)
	must(0, b.rotate(k, true))
	b.refuses(b.replica(), old)
}
