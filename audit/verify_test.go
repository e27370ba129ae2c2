package audit

import (
	"bytes"
	"crypto/ed25519"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/openshell/openshell/audit/internal/chain"
	"github.com/openshell/openshell/internal/sqlstore"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

func (f fixture) row(last int64) (r *chain.Row) {
	must(f, f.db.Read(f.Context(), func(tx *sqlstore.Tx) (err error) {
		r, err = oneRow(tx, selectRows+`WHERE last_position = $1`, last)
		return err
	}))
	return r
}

// editing changes the body of records 4 to 6.
func editing(edit func(*auditv1.StoredBatch)) func(fixture) {
	return func(f fixture) {
		var batch auditv1.StoredBatch
		must(f, proto.Unmarshal(f.row(6).Body, &batch))
		edit(&batch)
		body, _ := proto.Marshal(&batch)
		f.exec(`UPDATE batches SET body = $1 WHERE last_position = 6`, body)
	}
}

func running(statement string) func(fixture) { return func(f fixture) { f.exec(statement) } }

func TestVerifyNamesTheFirstFault(t *testing.T) {
	cut := running(`DELETE FROM batches WHERE last_position > 6`)
	for name, c := range map[string]struct {
		tamper   func(fixture)
		position int64
		kind     string
	}{
		"nothing":             {func(fixture) {}, 0, ""},
		"an event is changed": {editing(func(b *auditv1.StoredBatch) { b.Events[1] = append(b.Events[1], 0x38, 1) }), 5, chain.Changed},
		"an event is removed": {editing(func(b *auditv1.StoredBatch) { b.Events = b.Events[:2] }), 6, chain.Missing},
		"events are swapped":  {editing(func(b *auditv1.StoredBatch) { slices.Reverse(b.Events[1:]) }), 5, chain.Reordered},
		"another origin":      {editing(func(b *auditv1.StoredBatch) { b.Origin.Creator = "someone" }), 4, chain.Changed},
		"a row is removed":    {running(`DELETE FROM batches WHERE last_position = 6`), 4, chain.Missing},
		"the start is cut":    {running(`DELETE FROM batches WHERE last_position = 3`), 1, chain.Missing},
		"rows are swapped":    {running(`UPDATE batches SET body = (SELECT body FROM batches WHERE last_position = 9) WHERE last_position = 6`), 4, chain.Reordered},
		"a forged trim":       {running(`UPDATE batches SET log = '', body = '' WHERE last_position = 6`), 4, chain.Changed},
		"hidden from queries": {running(`DELETE FROM terms WHERE last_position = 6`), 4, chain.Missing},
		"the tail is cut":     {cut, 7, chain.Missing},
		"cut and grown again": {func(f fixture) { cut(f); f.add(from("a", "2"), counting(1, 5, 0)) }, 9, chain.Changed},
		"aged, to be trimmed": {func(f fixture) {
			f.exec(`UPDATE batches SET store_time = 1 WHERE last_position = 3`)
			must(f, f.sweep(f.Context(), time.Now().Add(2*defaults.sandbox.age)))
		}, 1, chain.Changed},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, Config{})
			for n := 1; n < 9; n += 3 {
				f.add(from("a", "1"), counting(n, n+2, 0))
			}
			checkpoint := f.checkpoint()
			c.tamper(f)
			if got := f.verify(checkpoint); got.GetFirstBreak().GetPosition() != c.position || got.GetFirstBreak().GetKind() != c.kind || c.kind == "" && got.GetVerified() != 10 {
				t.Errorf("got %v, want %s at %d", got, c.kind, c.position)
			}
		})
	}
}

func TestAnyChangedByteIsFound(t *testing.T) {
	f := start(t, Config{})
	f.add(from("a", "1"), counting(1, 5, 3))
	rapid.Check(t, func(t *rapid.T) {
		r := f.row(5)
		column := rapid.SampledFrom([][]byte{r.Body, r.Body, r.Hash, r.Signature, r.Tags, r.Terms}).Draw(t, "column")
		column[rapid.IntRange(0, len(column)-1).Draw(t, "byte")] ^= rapid.ByteMin(1).Draw(t, "bits")
		if broken := r.Check(&chain.Row{}, f.key); broken.GetPosition() < 1 || broken.GetPosition() > 5 {
			t.Fatalf("got %v", broken)
		}
	})
}

func TestACheckpointOfAnotherTrailIsABreak(t *testing.T) {
	if got := start(t, Config{}).verify(start(t, Config{}).checkpoint()); got.GetFirstBreak().GetKind() != chain.Disowned {
		t.Errorf("got %v", got)
	}
}

func FuzzParseToken(f *testing.F) {
	genuine := (&chain.Row{Last: 7, Hash: bytes.Repeat([]byte{1}, 32)}).Token(ed25519.NewKeyFromSeed(make([]byte, 32)))
	for _, seed := range []string{genuine, strings.Replace(genuine, ".7.", ".07.", 1), strings.Replace(genuine, ".7.", ".8.", 1), genuine[:len(genuine)-2]} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, token string) {
		if _, err := chain.ParseToken(token); (err == nil) != (token == genuine) {
			t.Fatalf("%q: %v", token, err)
		}
	})
}

func TestUnsignedCountsCannotMakeEventsVanish(t *testing.T) {
	f := start(t, Config{})
	f.add(from("a", "1"), counting(1, 1, 0))
	f.exec(`UPDATE logs SET size = 1000000000000`)
	f.exec(`UPDATE streams SET last_sequence = 99`)
	f.add(from("a", "1"), counting(2, 2, 0))
	f.want("a", nil, "1 The count of this sender's events was altered, so some may be stored twice 2")
}
