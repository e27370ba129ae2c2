package check

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/openshell/openshell/policy"
)

const (
	maxProfiles = 64
	root        = "root"
)

// A Document is a policy or a profile. Its name appears in messages.
type Document struct {
	Name string
	Text []byte
}

// An input is a policy, and the identity that it asks for, which may be root.
type input struct {
	*policy.Policy
	process policy.Process
}

func readPolicy(d Document) (input, error) {
	p, err := policy.ParseEffective(d.Name, d.Text)
	if err == nil {
		return input{p, *cmp.Or(p.Process, &policy.Process{})}, nil
	}
	if invalid, ok := errors.AsType[*policy.InvalidError](err); ok && !slices.ContainsFunc(invalid.Diagnostics, isNotAboutIdentity) {
		if in, ok := readAsRoot(d); ok {
			return in, nil
		}
	}
	return input{}, err
}

func isNotAboutIdentity(d policy.Diagnostic) bool {
	return !strings.HasPrefix(d.Message, "process.run_as_")
}

// readAsRoot reads a policy whose only fault is that it asks for root. No sandbox
// would run it, but "exceeds" is a better answer to that than "invalid".
func readAsRoot(d Document) (in input, ok bool) {
	var document yaml.Node
	if yaml.Unmarshal(d.Text, &document) != nil || len(document.Content) != 1 {
		return in, false
	}
	process := member(document.Content[0], "process")
	for field, identity := range map[string]*string{"run_as_user": &in.process.RunAsUser, "run_as_group": &in.process.RunAsGroup} {
		if value := member(process, field); value.Value == "0" || strings.EqualFold(value.Value, root) {
			value.SetString("sandbox")
			*identity = root
		}
	}
	text, err := yaml.Marshal(&document)
	if err != nil {
		return in, false
	}
	if in.Policy, err = policy.ParseEffective(d.Name, text); err != nil || in.Process == nil {
		return in, false
	}
	in.process.RunAsUser = cmp.Or(in.process.RunAsUser, in.Process.RunAsUser)
	in.process.RunAsGroup = cmp.Or(in.process.RunAsGroup, in.Process.RunAsGroup)
	return in, true
}

// member returns the value under a key, or an empty node.
func member(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return &yaml.Node{}
}

// ProfilesFit refuses more profiles than one check takes.
func ProfilesFit(count int) error {
	if count > maxProfiles {
		return fmt.Errorf("there are %d profiles and the limit is %d; put their rules in the candidate", count, maxProfiles)
	}
	return nil
}

func readCandidate(d Document, profiles []Document) (input, error) {
	candidate, err := readPolicy(d)
	if err != nil {
		return input{}, err
	}
	if err := ProfilesFit(len(profiles)); err != nil {
		return input{}, err
	}
	for _, file := range profiles {
		profile, _, err := policy.ParseProfile(file.Name, file.Text)
		if err != nil {
			return input{}, err
		}
		if err := addProfile(candidate.Policy, profile); err != nil {
			return input{}, fmt.Errorf("%s cannot be added to %s: %w", file.Name, d.Name, err)
		}
	}
	return candidate, nil
}

// addProfile composes onto an empty policy, since p may bind providers that are not given here.
func addProfile(p *policy.Policy, profile *policy.Profile) error {
	composed, err := (&policy.Policy{Version: 1}).WithProviders([]policy.Provider{{Name: profile.ID, Profile: profile}})
	if err != nil {
		return err
	}
	if p.Rules == nil {
		p.Rules = map[string]policy.Rule{}
	}
	for stem, rule := range composed.Rules {
		key := stem
		for n := 2; hasRule(p, key); n++ {
			key = fmt.Sprintf("%s_%d", stem, n)
		}
		p.Rules[key] = rule
	}
	return p.Validate()
}

func hasRule(p *policy.Policy, key string) bool {
	_, has := p.Rules[key]
	return has
}
