package advisor

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/internal/proposal"
)

const (
	endpoint  = `"host": "a.example.com", "port": 443`
	operation = `{"addRule": {"ruleName": "x", "rule": {"binaries": [{"path": "/bin/x"}], "endpoints": [{` + endpoint + `}]}}}`
	valid     = `{"operations": [` + operation + `]}`
)

func TestRefusalsNameTheirCause(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{valid, "", "not JSON"},
		{valid, "[]", "the body cannot be a JSON array"},
		{valid, valid + valid, "send one object"},
		{operation, "", "1 to 16"},
		{operation, strings.Repeat(operation+",", 16) + operation, "1 to 16"},
		{operation, operation + ", {}", "operations[1]: each operation needs addRule"},
		{"addRule", "removeRule", `"removeRule" is not known`},
		{`"x"`, `" "`, "needs a name"},
		{`"x"`, "7", "ruleName cannot be a JSON number"},
		{`{"path": "/bin/x"}`, "", "allow nothing"},
		{endpoint, `"host": "a.example.com"`, "port"},
		{endpoint, endpoint + `, "port": 80`, "port"},
		{endpoint, endpoint + `, "tls": "skip"`, "cannot be proposed"},
		{endpoint, endpoint + `, "acess": "full"`, "acess"},
	} {
		if _, err := parseBody([]byte(strings.Replace(valid, c.old, c.new, 1))); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %.60q: got %v, want %q", c.new, err, c.want)
		}
	}
}

func TestTheGuidesExampleIsAccepted(t *testing.T) {
	example := regexp.MustCompile(`(?s)--data-binary '(.*?)'`).FindSubmatch(Guides()[GuideDir+"/skills/policy_advisor.md"])
	if request, err := parseBody(example[1]); err != nil || !strings.Contains(request.GetRules()[0], "/api/tickets/41/comments") {
		t.Fatal(request, err)
	}
}

// A rule is JSON that is read as YAML, so each way to spell a string has to mean the same in both.
func TestStringsArriveAsSent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		binary := "/bin/" + rapid.StringMatching(`[a-z #:&<'"é😀]{0,8}x`).Draw(t, "name")
		encoded, _ := json.Marshal(binary)
		spelled := string(encoded)
		if rapid.Bool().Draw(t, "as Python and PHP write it") {
			spelled = strings.NewReplacer("/", `\/`, "é", `\u00e9`, "😀", `\ud83d\ude00`).Replace(spelled)
		}
		request, err := parseBody([]byte(strings.Replace(valid, `"/bin/x"`, spelled, 1)))
		if err != nil {
			t.Fatal(err)
		}
		if rule, err := proposal.Parse(request.GetRules()[0]); err != nil || rule.Binaries[0].Path != binary {
			t.Fatal(request, err)
		}
	})
}

func FuzzBody(f *testing.F) {
	f.Add(valid)
	f.Add(strings.Replace(valid, endpoint, endpoint+`, "protocol": "rest", "rules": [{"allow": {"method": "GET", "path": "/**"}}]`, 1))
	f.Fuzz(func(t *testing.T, body string) {
		request, _ := parseBody([]byte(body))
		for _, document := range request.GetRules() {
			rule, err := proposal.Parse(document)
			if err != nil || rule.CheckAuthored() != nil || rule.Key != proposal.KeyFor(rule.Key) {
				t.Fatalf("the gateway would refuse %s: %v", document, err)
			}
		}
	})
}
