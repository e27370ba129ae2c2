package advisor

import (
	"embed"
	"io/fs"
	"strings"

	"github.com/openshell/openshell/internal/proposal"
	"github.com/openshell/openshell/policy"
)

const (
	// GuideDir holds the guides among the files that the runtime writes. The driver links their usual paths to it.
	GuideDir  = "advisor"
	guidePath = "/etc/openshell/skills/policy_advisor.md"
	baseURL   = "http://" + proposal.AdvisorHost
)

//go:embed guides
var guides embed.FS

// Guides returns the guide files by their paths.
func Guides() map[string][]byte {
	files := map[string][]byte{}
	// Embedded files cannot fail to be read.
	_ = fs.WalkDir(guides, "guides", func(path string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			files[GuideDir+strings.TrimPrefix(path, "guides")], _ = guides.ReadFile(path)
		}
		return nil
	})
	return files
}

var nextSteps = []map[string]string{
	{"action": "read_skill", "path": guidePath},
	{"action": "inspect_policy", "method": "GET", "url": baseURL + "/v1/policy/current"},
	{"action": "inspect_recent_denials", "method": "GET", "url": baseURL + "/v1/denials?last=5"},
	{"action": "submit_proposal", "method": "POST", "url": baseURL + "/v1/proposals", "body_type": "PolicyMergeOperation"},
}

// Guidance returns what a denial's body gains while the advisor is on.
func (a *Advisor) Guidance(cause policy.Cause) map[string]any {
	advice := "The sandbox's policy blocked this, and you can ask for it. Read " + guidePath + ", propose the narrowest rule that allows it, " +
		"wait until the reply has policy_reloaded: true, and then retry."
	switch {
	case !a.Enabled():
		return nil
	case cause == policy.CauseDenyRule:
		advice = "A deny rule blocked this on purpose, and no proposal can lift one. Do not look for another way to the same end: " +
			"tell the person you work for. " + guidePath + " has more."
	case !proposal.Draftable(cause) && cause != policy.CauseUpgrade:
		return nil
	}
	return map[string]any{"agent_guidance": advice, "next_steps": nextSteps}
}
