package policies

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/openshell/openshell/gateway/internal/journal"
	"github.com/openshell/openshell/gateway/internal/store"
)

// admitProviders is the part of [Keeper.Admit] for a change that leaves the base policy as it is.
func (k *Keeper) admitProviders(tx store.Tx, change Change, current *store.Revision) (*Outcome, error) {
	outcome, scope := &Outcome{Revision: current}, change.Sandbox.Scope()
	name := cmp.Or(change.Detach, change.Altered)
	if len(change.Attach) > 0 {
		name = change.Attach[0]
	}
	existing, err := tx.Attachment(scope, name)
	if err != nil {
		return nil, err
	}
	wasAttached := existing != nil && existing.Attached
	if outcome.Unchanged = wasAttached == (len(change.Attach) > 0) && change.Altered == ""; outcome.Unchanged {
		return outcome, nil
	}
	next := store.Attachment{Scope: scope, Provider: name, Attached: change.Detach == "", Seed: rand.Text(), Attacher: change.From.Author}
	state, verb := "PROVIDER_ATTACHED", "attached"
	switch {
	case change.Detach != "":
		state, verb = "PROVIDER_DETACHED", "detached"
	case change.Altered != "":
		state, verb, next.Seed, next.Attacher = "PROVIDER_UPDATED", "updated", existing.Seed, existing.Attacher
	}
	if err := putAttachment(tx, next); err != nil {
		return nil, err
	}

	base, err := parseStored(current)
	if err == nil {
		_, _, err = check(tx, base, change)
	}
	// A revocation always goes through. If what remains is invalid, the supervisor stops all traffic.
	if err != nil && change.Detach == "" && !change.KeysOnly {
		return nil, err
	}
	message := fmt.Sprintf("provider %s %s by %s", name, verb, change.From.Author)
	return outcome, k.Announce(tx, change.Sandbox, journal.Config(state, change.From.Author, current.Info, message))
}

// attachAtCreation stores the attachments of a sandbox whose first policy was checked with them.
func (k *Keeper) attachAtCreation(tx store.Tx, change Change, outcome *Outcome) error {
	if len(change.Attach) == 0 {
		return nil
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(change.Attach))) {
		if err := putAttachment(tx, store.Attachment{Scope: change.Sandbox.Scope(), Provider: name, Attached: true, Seed: rand.Text(), Attacher: change.From.Author}); err != nil {
			return err
		}
		k.Journal.RecordOnCommit(tx, change.Sandbox,
			journal.Config("PROVIDER_ATTACHED", change.From.Author, outcome.Revision.Info, fmt.Sprintf("provider %s attached by %s", name, change.From.Author)))
	}
	attached, base, err := AttachedUnder(tx, change.Sandbox)
	for _, a := range attached {
		if gap, _ := a.Gap(base); gap != "" {
			outcome.Warnings = append(outcome.Warnings, "provider "+a.Name+": "+gap)
		}
	}
	return err
}

func putAttachment(tx store.Tx, a store.Attachment) (err error) {
	if err := tx.Touch(a.Scope); err != nil {
		return err
	}
	if a.ConfigRevision, err = ConfigRevision(tx, a.Scope); err != nil {
		return err
	}
	return tx.PutAttachment(a)
}
