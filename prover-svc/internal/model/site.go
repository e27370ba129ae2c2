// Package model says, in formulas, what package gate does under two policies.
//
// [Sites] cuts the network into places where the same endpoints apply. For one of them,
// [Builder.Space] makes a variable for each part of the traffic, and a [Side] for each
// policy. The files follow the gate's: a change there needs its twin here, and the
// agreement tests of package check fail until it has one.
package model

import (
	"context"
	"encoding/binary"
	"iter"
	"maps"
	"reflect"
	"slices"

	"github.com/openshell/openshell/policy"
	"github.com/openshell/openshell/policy/pattern"
	"github.com/openshell/openshell/prover-svc/internal/classes"
)

// An endpoint is one of a policy's, with its rule.
type endpoint struct {
	*policy.Endpoint
	host       pattern.Host
	binaries   []policy.Binary
	ofProvider bool
	// order is the gate's, with all of the subject's endpoints first.
	order     int
	ofSubject bool
}

// A Site is a class of hosts and ports that both policies treat alike.
type Site struct {
	// Host is one of the class.
	Host  string
	Ports []uint16

	subject, reference []*endpoint
}

// Unchanged reports whether both policies say the same here, word for word.
func (s *Site) Unchanged() bool {
	return slices.EqualFunc(s.subject, s.reference, func(a, b *endpoint) bool {
		return a.ofProvider == b.ofProvider && slices.Equal(a.binaries, b.binaries) && reflect.DeepEqual(a.Endpoint, b.Endpoint)
	})
}

// Sites yields the sites that the subject has an endpoint for, among the hosts that match one of within.
// Both policies must be valid. An error is the last thing yielded.
func Sites(ctx context.Context, subject, reference *policy.Policy, within []pattern.Host) iter.Seq2[*Site, error] {
	return func(yield func(*Site, error) bool) {
		byHost, patterns := indexHosts(subject, reference, within), slices.Clone(within)
		for _, text := range slices.Sorted(maps.Keys(byHost)) {
			patterns = append(patterns, byHost[text][0].host)
		}
		hosts, err := splitHosts(ctx, patterns)
		if err != nil {
			yield(nil, err)
			return
		}
		for _, class := range hosts {
			if err := ctx.Err(); err != nil {
				yield(nil, err)
				return
			}
			var endpoints []*endpoint
			for _, i := range class.patterns {
				if i >= len(within) {
					endpoints = append(endpoints, byHost[patterns[i].String()]...)
				}
			}
			if len(endpoints) == 0 || class.patterns[0] >= len(within) {
				continue
			}
			for _, site := range splitPorts(class.witness, endpoints) {
				if !yield(site, nil) {
					return
				}
			}
		}
	}
}

func indexHosts(subject, reference *policy.Policy, within []pattern.Host) map[string][]*endpoint {
	byHost, order := map[string][]*endpoint{}, 0
	for side, p := range []*policy.Policy{subject, reference} {
		for _, key := range slices.Sorted(maps.Keys(p.Rules)) {
			rule := p.Rules[key]
			for i := range rule.Endpoints {
				host, _ := pattern.ParseHost(rule.Endpoints[i].Host)
				if order++; slices.ContainsFunc(within, host.Overlaps) {
					byHost[host.String()] = append(byHost[host.String()], &endpoint{
						Endpoint: &rule.Endpoints[i], host: host, binaries: rule.Binaries,
						ofProvider: policy.IsProviderRule(key), order: order, ofSubject: side == 0,
					})
				}
			}
		}
	}
	return byHost
}

type hostClass struct {
	witness  string
	patterns []int // that match it, in order
}

// splitHosts has no class for the IP literals that no pattern names. Only an endpoint without a
// host matches those, and it treats them as it does a name that resolves to the same address.
func splitHosts(ctx context.Context, patterns []pattern.Host) ([]hostClass, error) {
	name := func(text string) classes.Pattern { return classes.Pattern{Dialect: classes.Host, Text: text} }
	names := []classes.Pattern{name("localhost"), {Dialect: classes.Subdomain, Text: "localhost"}}
	literals := map[string][]int{}
	var everyHost []int
	for i, host := range patterns {
		if host.Addr().IsValid() {
			literals[host.String()] = append(literals[host.String()], i)
			continue
		}
		if names = append(names, name(host.String())); host.String() == "" {
			everyHost = append(everyHost, i)
		}
	}
	partition, err := classes.Split(ctx, classes.HostNames, names)
	if err != nil {
		return nil, err
	}
	hosts := make([]hostClass, len(partition.Witnesses))
	for i, witness := range partition.Witnesses {
		hosts[i].witness = witness
	}
	for i, host := range patterns {
		if !host.Addr().IsValid() {
			for _, class := range partition.Matching(name(host.String())) {
				hosts[class].patterns = append(hosts[class].patterns, i)
			}
		}
	}
	for _, literal := range slices.Sorted(maps.Keys(literals)) {
		hosts = append(hosts, hostClass{literal, sortedSet(slices.Concat(literals[literal], everyHost))})
	}
	return hosts, nil
}

func splitPorts(host string, endpoints []*endpoint) (sites []*Site) {
	slices.SortFunc(endpoints, func(a, b *endpoint) int { return a.order - b.order })
	byPort := map[uint16][]*endpoint{}
	for _, e := range endpoints {
		for _, port := range sortedSet(slices.Clone(e.Ports)) {
			if e.ofSubject || byPort[port] != nil {
				byPort[port] = append(byPort[port], e)
			}
		}
	}
	type treatment struct {
		endpoints         string
		web, controlPlane bool
	}
	byTreatment := map[treatment]*Site{}
	for _, port := range slices.Sorted(maps.Keys(byPort)) {
		site := &Site{Host: host}
		var orders []byte
		for _, e := range byPort[port] {
			if orders = binary.AppendUvarint(orders, uint64(e.order)); e.ofSubject {
				site.subject = append(site.subject, e)
			} else {
				site.reference = append(site.reference, e)
			}
		}
		key := treatment{string(orders), isWebPort(port), policy.IsControlPlanePort(port)}
		if byTreatment[key] == nil {
			byTreatment[key], sites = site, append(sites, site)
		}
		byTreatment[key].Ports = append(byTreatment[key].Ports, port)
	}
	return sites
}

// isWebPort reports whether only HTTP passes there, unless the endpoint is opaque.
func isWebPort(port uint16) bool { return port == 80 || port == 443 }

// sortedSet sorts in place.
func sortedSet[T int | uint16 | string](items []T) []T {
	slices.Sort(items)
	return slices.Compact(items)
}
