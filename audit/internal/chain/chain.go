// Package chain makes the trail tamper-evident. Each row hashes its body onto the row before, and is
// signed. A row that retention removes leaves a signed stand-in, which joins the hashes on either side.
package chain

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

// tagBytes only helps to name a changed event. It is the row's hash that detects one.
const tagBytes = 4

// The kinds of [auditv1.Break].
const (
	Changed   = "changed"
	Missing   = "missing"
	Reordered = "reordered"
	// Disowned is the fault of a checkpoint, or of the key.
	Disowned = "checkpoint"
)

// Row is one link. The zero Row comes before the first.
type Row struct {
	First, Last int64
	// Log is empty in a stand-in.
	Workspace, Log  string
	StoreTime, Size int64

	Previous, Hash, Signature []byte
	Tags, Terms, Body         []byte
}

// IsTrimmed reports whether the row is a stand-in.
func (r *Row) IsTrimmed() bool { return r.Log == "" }

// Follow places the row after another, with these events as its body.
func (r *Row) Follow(before *Row, origin *auditv1.Origin, events []*auditv1.Event) (err error) {
	r.First, r.Last, r.Previous = before.Last+1, before.Last+int64(len(events)), before.Hash
	batch := &auditv1.StoredBatch{FirstPosition: r.First, Origin: origin, Events: make([][]byte, len(events))}
	for i, event := range events {
		if batch.Events[i], err = proto.Marshal(event); err != nil {
			return err
		}
		r.Tags = append(r.Tags, tag(batch.GetEvents()[i])...)
	}
	r.Body, err = proto.Marshal(batch)
	r.Hash = r.digest()
	return err
}

func tag(event []byte) []byte {
	sum := sha256.Sum256(event)
	return sum[:tagBytes]
}

func (r *Row) digest() []byte {
	hash := sha256.New()
	hash.Write(r.Previous)
	hash.Write(r.Body)
	return hash.Sum(nil)
}

// statement covers every column, and the body through the hash.
func (r *Row) statement() []byte {
	return fmt.Appendf(nil, "openshell audit row 1 %d %d %x %x %d %d %x %x %x %x",
		r.First, r.Last, r.Workspace, r.Log, r.StoreTime, r.Size, r.Previous, r.Hash, sha256.Sum256(r.Tags), sha256.Sum256(r.Terms))
}

// Sign is the last step in making a row.
func (r *Row) Sign(key ed25519.PrivateKey) { r.Signature = ed25519.Sign(key, r.statement()) }

// IsSigned reports whether all but the body is as it was signed.
func (r *Row) IsSigned(key ed25519.PrivateKey) bool {
	return ed25519.Verify(key.Public().(ed25519.PublicKey), r.statement(), r.Signature)
}

// StandIn returns the row without its events, and unsigned.
func (r *Row) StandIn() *Row {
	return &Row{First: r.First, Last: r.Last, StoreTime: r.StoreTime, Previous: r.Previous, Hash: r.Hash}
}

// Leads reports whether next comes right after the row.
func (r *Row) Leads(next *Row) bool {
	return next.First == r.Last+1 && bytes.Equal(next.Previous, r.Hash)
}

// Check returns the first thing that is wrong with a row, which should come right after another.
func (r *Row) Check(before *Row, key ed25519.PrivateKey) *auditv1.Break {
	due, signed := before.Last+1, r.IsSigned(key)
	switch {
	case signed && r.First > due:
		return Broken(due, Missing, "is missing; the trail goes on at record %d", r.First)
	case !r.IsTrimmed() && !bytes.Equal(r.digest(), r.Hash), !signed:
		return r.locate(due, signed)
	case !before.Leads(r):
		return Broken(due, Changed, "does not follow from the record before it; the trail was cut and continued, or joined to another")
	}
	return nil
}

// locate names the first event that is not as it was.
func (r *Row) locate(due int64, signed bool) *auditv1.Break {
	var batch auditv1.StoredBatch
	// What comes before any damage is read all the same.
	whole := proto.Unmarshal(r.Body, &batch) == nil
	if whole && len(batch.GetEvents()) > 0 && batch.GetFirstPosition() != due {
		return Broken(due, Reordered, "is out of order: record %d stands in its place", batch.GetFirstPosition())
	}
	if !signed {
		return Broken(due, Changed, "does not have this service's signature; it was changed, or the key file was replaced")
	}
	var found [][]byte
	for _, event := range batch.GetEvents() {
		found = append(found, tag(event))
	}
	wanted := slices.Collect(slices.Chunk(r.Tags, tagBytes))
	for i, want := range wanted {
		switch at := slices.IndexFunc(found, func(have []byte) bool { return bytes.Equal(have, want) }); {
		case i < len(found) && bytes.Equal(found[i], want):
		case at > i && len(found) == len(wanted):
			return Broken(due+int64(i), Reordered, "is out of order: it now stands at %d", due+int64(at))
		case whole && len(found) < len(wanted):
			return Broken(due+int64(i), Missing, "is missing")
		default:
			return Broken(due+int64(i), Changed, "was changed")
		}
	}
	return Broken(due, Changed, "was changed: its origin differs, or events were added to its batch")
}

// Broken describes what happened to a record.
func Broken(position int64, kind, format string, args ...any) *auditv1.Break {
	return &auditv1.Break{Position: position, Kind: kind, Message: fmt.Sprintf("record %d ", position) + fmt.Sprintf(format, args...)}
}
