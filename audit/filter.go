package audit

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/openshell/openshell/audit/internal/chain"
	"github.com/openshell/openshell/internal/ocsf"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	termBytes = 8
	// maxChoices bounds each list of a filter.
	maxChoices = 32
)

// A term is a fact about an event that the index can find. The index has a hash of it, so the event has the last word.
type term struct{ kind, value string }

var (
	anyEvent = term{kind: "any"}
	gap      = term{kind: "gap"}
	failure  = term{kind: "failure"}
	toFiles  = term{kind: "files"}
)

func (t term) hash() int64 {
	sum := sha256.Sum256([]byte(t.kind + " " + t.value))
	return int64(binary.BigEndian.Uint64(sum[:]))
}

func numbered[T ~int32 | ~uint32](kind string, n T) term { return term{kind, strconv.Itoa(int(n))} }

func levelOf(event *auditv1.Event) auditv1.Level {
	return cmp.Or(event.GetDiagnostic().GetLevel(), auditv1.Level_LEVEL_INFO)
}

// termsOf may repeat one. A term that is added here is not found in older rows.
func termsOf(origin *auditv1.Origin, event *auditv1.Event) []term {
	terms := append(make([]term, 0, 16), anyEvent, term{"workspace", origin.GetWorkspace()}, numbered("source", origin.GetSource()),
		numbered("class", ocsf.ClassOf(event)), numbered("verdict", ocsf.VerdictOf(event)), numbered("level", levelOf(event)))
	if uid := origin.GetSandboxUid(); uid != "" {
		terms = append(terms, term{"sandbox", uid}, term{"sandbox", origin.GetSandboxName()})
	}
	for _, host := range ocsf.HostsOf(event) {
		terms = append(terms, term{"host", host})
	}
	for _, actor := range ocsf.ActorsOf(origin, event) {
		terms = append(terms, term{"actor", actor})
	}
	if ocsf.IsGap(event) {
		terms = append(terms, gap)
	}
	if event.GetNetwork().GetActivity() == auditv1.Network_ACTIVITY_FAIL {
		terms = append(terms, failure)
	}
	if origin.GetToFiles() {
		terms = append(terms, toFiles)
	}
	return terms
}

// indexOf returns the column that lists a batch's terms.
func indexOf(origin *auditv1.Origin, events []*auditv1.Event) (column []byte) {
	terms, hashes := map[term]bool{}, map[int64]bool{}
	for _, event := range events {
		for _, t := range termsOf(origin, event) {
			terms[t] = true
		}
	}
	for t := range terms {
		hashes[t.hash()] = true
	}
	for _, hash := range slices.Sorted(maps.Keys(hashes)) {
		column = binary.BigEndian.AppendUint64(column, uint64(hash))
	}
	return column
}

func termRows(r *chain.Row) (rows [][]any) {
	for hash := range slices.Chunk(r.Terms[:len(r.Terms)/termBytes*termBytes], termBytes) {
		rows = append(rows, []any{int64(binary.BigEndian.Uint64(hash)), r.Last})
	}
	return rows
}

// A search wants the events that have a term of each condition, within the filter's times.
type search struct {
	workspace, sandbox string
	filter             *auditv1.Filter
	conditions         [][]term
}

func newSearch(workspace, sandbox string, filter *auditv1.Filter) *search {
	s := &search{workspace: workspace, sandbox: sandbox, filter: filter}
	named := func(kind string) func(string) term { return func(value string) term { return term{kind, value} } }
	if sandbox != "" {
		s.require(term{"sandbox", sandbox})
	}
	s.require(each(filter.GetHosts(), func(host string) term { return term{"host", strings.ToLower(host)} })...)
	s.require(each(filter.GetActors(), named("actor"))...)
	s.require(each(filter.GetClasses(), func(class uint32) term { return numbered("class", class) })...)
	s.require(each(filter.GetVerdicts(), func(verdict auditv1.Verdict) term { return numbered("verdict", verdict) })...)
	s.require(each(filter.GetSources(), func(source auditv1.Source) term { return numbered("source", source) })...)
	if filter.GetDeniedOnly() {
		terms := []term{numbered("verdict", auditv1.Verdict_VERDICT_DENIED), gap}
		if filter.GetWithFailures() {
			terms = append(terms, failure)
		}
		s.require(terms...)
	}
	var levels []term
	for level := min(filter.GetLevel(), auditv1.Level_LEVEL_TRACE); level > 0; level-- {
		levels = append(levels, numbered("level", level))
	}
	s.require(levels...)
	if workspace != "" {
		s.require(term{"workspace", workspace})
	}
	if len(s.conditions) == 0 {
		s.require(anyEvent)
	}
	return s
}

func each[T any](values []T, convert func(T) term) (terms []term) {
	for _, value := range values {
		terms = append(terms, convert(value))
	}
	return terms
}

// require takes no term for no condition.
func (s *search) require(anyOf ...term) {
	if len(anyOf) > 0 {
		s.conditions = append(s.conditions, anyOf)
	}
}

func (s *search) matches(event *auditv1.Event) bool {
	at, since, until := event.GetTime().AsTime(), s.filter.GetSince(), s.filter.GetUntil()
	if since != nil && at.Before(since.AsTime()) || until != nil && !at.Before(until.AsTime()) {
		return false
	}
	terms := termsOf(event.GetOrigin(), event)
	return !slices.ContainsFunc(s.conditions, func(anyOf []term) bool {
		return !slices.ContainsFunc(anyOf, func(t term) bool { return slices.Contains(terms, t) })
	})
}
