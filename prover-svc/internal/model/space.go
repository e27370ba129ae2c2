package model

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/prover-svc/internal/classes"
	"github.com/openshell/openshell/prover-svc/internal/logic"
	"github.com/openshell/openshell/prover-svc/internal/replay"
)

// A Space is all the traffic that can go to one site.
type Space struct {
	*logic.Circuit
	Subject, Reference *Side
	// Possible is true of traffic whose parts fit together. Every question must include it.
	Possible logic.Term
	// Ordinary is true of traffic that plays no tricks, which makes the better witness.
	Ordinary logic.Term

	ctx  context.Context
	err  error
	site *Site

	form    option[replay.Form]
	callers set
	address option[netip.Addr]
	gateway option[gatewayAddress]

	method      option[string]
	otherMethod string
	path        text
	query       map[string]set
	upgrade     logic.Term
	// hiddenSlash is a %2F in a part of the path that is dropped, such as a ";parameter".
	hiddenSlash logic.Term

	content
	key
}

// content is what a body or a text message says. One of each part is enough: the gate passes
// a batch only if it passes each member, except that a stored operation affects the one beside it.
type content struct {
	syntax option[replay.Syntax]
	bytes  option[int]

	persisted     option[string] // empty for none
	inline        logic.Term
	operationType option[string]
	operationName text
	fields        set
	// fieldless takes fragments that only spread each other.
	fieldless logic.Term

	call, tool      text
	countsToolNames bool
	response, batch logic.Term
	version         option[string]
}

type key struct {
	use         option[replay.KeyUse]
	provider    option[string]
	profileAsks logic.Term
}

// Space returns the formulas for a site. They are good only while [Space.Err] is nil.
func (b *Builder) Space(ctx context.Context, site *Site) (*Space, error) {
	s := &Space{Circuit: logic.New(), ctx: ctx, site: site}
	v := gather(slices.Concat(site.subject, site.reference))
	split := func(language *classes.Language, patterns []classes.Pattern) *classes.Partition {
		partition, err := b.split(ctx, language, patterns)
		if err != nil {
			s.err = err
			return &classes.Partition{Witnesses: []string{""}}
		}
		return partition
	}
	s.form = newOption(s.Circuit, replay.Connection, replay.Request, replay.Handshake,
		replay.TextMessage, replay.BinaryMessage, replay.RawBytes, replay.Unopened)
	s.callers = newSet(s.Circuit, split(classes.Programs, slices.Concat(v.programs, b.Programs)))
	s.declareAddress()
	s.declareRequest(v, split)
	s.declareContent(v, split)
	s.use = newOption(s.Circuit, replay.InHeader, replay.InBody, replay.InMessage, replay.Blind)
	s.provider, s.profileAsks = newOption(s.Circuit, slices.Concat([]string{""}, v.providers)...), s.Flag()
	if s.err != nil {
		return nil, s.err
	}
	s.Possible = s.And(s.callers.inhabited(), s.requestFits(), s.contentFits(), s.keyFits())
	// "GET /" is a puzzling witness against a rule that allows it, if it exceeds only as a handshake.
	straySocket := s.And(s.onSocket(), logic.Bool(!v.hasWebSocket))
	s.Ordinary = s.Or(s.encodedSlash(), s.fieldless, s.upgrade, straySocket, s.form.is(replay.RawBytes, replay.Unopened),
		s.batch, s.use.is(replay.InHeader).Not()).Not()
	s.Subject, s.Reference = s.newSide(site.subject, b.Approved.Subject), s.newSide(site.reference, b.Approved.Reference)
	return s, s.Err()
}

// Err says why building was cut short, if it was.
func (s *Space) Err() error { return cmp.Or(s.err, s.ctx.Err(), s.Circuit.Err()) }

type splitter func(*classes.Language, []classes.Pattern) *classes.Partition

func (s *Space) declareRequest(v *vocabulary, split splitter) {
	s.otherMethod = unlisted("OTHER", v.methods)
	s.method = newOption(s.Circuit, append(v.methods, s.otherMethod)...)
	s.path = newText(s.Circuit, split(classes.RequestPaths, v.paths))
	s.query = map[string]set{}
	for _, name := range slices.Sorted(maps.Keys(v.query)) {
		s.query[name] = newSet(s.Circuit, split(classes.Texts, v.query[name]))
	}
	s.upgrade, s.hiddenSlash = s.Flag(), s.Flag()
}

func (s *Space) declareContent(v *vocabulary, split splitter) {
	if !v.readsBodies {
		s.syntax, s.bytes = newOption(s.Circuit, replay.Other), newOption(s.Circuit, 0)
		return
	}
	s.syntax = newOption(s.Circuit, replay.Other, replay.GraphQL, replay.Calls)
	// Zero stands for any size within every limit.
	s.bytes = newOption(s.Circuit, slices.Concat([]int{0}, sortedSet(v.bodyLimits)[1:])...)

	s.persisted = newOption(s.Circuit, slices.Concat([]string{""}, v.persisted, []string{unlisted("unregistered", v.persisted)})...)
	s.inline, s.fieldless = s.Flag().Not(), s.Flag()
	s.operationType = newOption(s.Circuit, "query", "mutation", "subscription")
	s.operationName = newText(s.Circuit, split(classes.OperationNames, v.operations))
	s.fields = newSet(s.Circuit, split(classes.FieldNames, v.fields))

	s.call, s.tool = newText(s.Circuit, split(classes.Words, v.calls)), newText(s.Circuit, split(classes.Words, v.tools))
	s.countsToolNames = v.countsToolNames
	s.response, s.batch = s.Flag(), s.Flag()
	s.version = newOption(s.Circuit, slices.Concat([]string{""}, policy.MCPVersions(), []string{"unknown"})...)
}

func (s *Space) implies(condition logic.Term, consequences ...logic.Term) logic.Term {
	return s.Or(condition.Not(), s.And(consequences...))
}

func (s *Space) hasRequest() logic.Term { return s.form.where(replay.Form.HasRequest) }

func (s *Space) onSocket() logic.Term {
	return s.form.is(replay.Handshake, replay.TextMessage, replay.BinaryMessage)
}

func (s *Space) encodedSlash() logic.Term {
	return s.Or(s.hiddenSlash, s.path.matches(classes.Selector, hasEncodedSlash))
}

func (s *Space) requestFits() logic.Term {
	return s.And(s.implies(s.onSocket(), s.method.is("GET")), s.implies(s.upgrade, s.form.is(replay.Request)))
}

func (s *Space) contentFits() logic.Term {
	if len(s.syntax.values) == 1 {
		return logic.True
	}
	request := s.form.is(replay.Request)
	post := s.And(request, s.method.is("POST"))
	asksOperation := s.And(request, s.method.is("GET", "POST"), s.Or(s.inline, s.persisted.is("").Not()))
	return s.And(
		s.implies(s.syntax.is(replay.GraphQL), s.Or(asksOperation, s.form.is(replay.TextMessage))),
		s.If(s.fieldless, s.fields.inhabited().Not(), s.fields.inhabited()),
		s.implies(s.syntax.is(replay.Calls), request, s.method.is("GET", "POST", "DELETE")),
		s.implies(s.batch, post, s.syntax.is(replay.Calls)),
		s.implies(s.bytes.is(0).Not(), post),
	)
}

func (s *Space) keyFits() logic.Term {
	return s.And(
		s.implies(s.provider.is("").Not(), s.hasRequest()),
		s.implies(s.use.is(replay.InBody), s.form.is(replay.Request)),
		s.implies(s.use.is(replay.InMessage), s.form.is(replay.TextMessage)),
		s.implies(s.use.is(replay.Blind), s.Or(s.upgrade, s.form.is(replay.BinaryMessage, replay.RawBytes, replay.Unopened))),
	)
}
