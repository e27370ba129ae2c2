package rig

import (
	"regexp"
	"slices"
	"strings"

	"github.com/openshell/openshell/drivers/conformance/internal/search"
	"github.com/openshell/openshell/internal/safetext"
)

const maxText = 1024

// anyToken matches a JWT or a renewal token, even one whose end has been cut off.
var anyToken = regexp.MustCompile(`eyJ[\w.-]{16,}|osr1_\w+`)

// Needles recognise the provider's key, and the tokens of every generation so far.
func (r *Rig) Needles() []search.Needle {
	needles := search.Needles("the provider's key", r.Key)
	for _, start := range r.Starts() {
		needles = append(needles, start.Needles()...)
	}
	return needles
}

// Needles recognise the generation's tokens.
func (s Start) Needles() []search.Needle {
	bootstrap := s.Request.GetSupervisor()
	return slices.Concat(search.Needles("a session token", bootstrap.GetSessionToken()), search.Needles("a channel token", bootstrap.GetChannelToken()),
		search.Needles("a renewal token", bootstrap.GetRenewalToken()))
}

// Printable makes one bounded line, with no secret in it, of what a driver or a sandbox may have had a hand in.
func (r *Rig) Printable(text string) string {
	text = anyToken.ReplaceAllString(strings.ReplaceAll(text, r.Key, "[key]"), "[token]")
	return safetext.Clip(safetext.Line(strings.ReplaceAll(text, "\n", "; ")), maxText)
}
