package proposal

import (
	"context"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/openshell/openshell/policy"
)

func TestADraftIsNarrowedToItsBoundaries(t *testing.T) {
	const (
		open, inspected = curl + ": " + api, curl + ": " + enforced
		anyHost         = "/**: host: '*.example.com', ports: [80, 443]"
		everywhere      = anyHost + ", protocol: rest, enforcement: enforce"
		reads, full     = ", access: read-only", ", access: full"
		spares          = ", deny_rules: [{method: '*', path: /admin}]"
		same            = ""
	)
	only := func(method, path string) string {
		return ", rules: [{allow: {method: '" + method + "', path: '" + path + "'}}]"
	}
	for name, c := range map[string]struct {
		draft      string
		boundaries [][]string
		want       string
	}{
		"a preset":               {open, [][]string{{inspected + reads}}, inspected + reads},
		"a wildcard with denies": {open, [][]string{{everywhere + full + spares}}, inspected + full + spares},
		"a selector":             {open, [][]string{{everywhere + reads + ", path: '/v1/**'"}}, inspected + reads + ", path: '/v1/**'"},
		"another protocol":       {open, [][]string{{open + ", protocol: graphql, enforcement: enforce" + reads}}, open + ", protocol: graphql, enforcement: enforce" + reads},
		"nothing that opens":     {open, [][]string{{inspected + reads + ", allow_encoded_slash: true, request_body_credential_rewrite: true, allowed_ips: [10.0.0.0/24]"}}, inspected + reads},
		"public ranges":          {open, [][]string{{open + ", allowed_ips: [10.0.0.0/24, 93.184.216.0/24]"}}, open + ", allowed_ips: [93.184.216.0/24]"},
		"an ancestor's denies":   {open, [][]string{{inspected + reads, wget + ": " + enforced + full + spares}}, inspected + reads + spares},
		"an ancestor's rules":    {open, [][]string{{open, wget + ": " + enforced + reads}}, inspected + reads},
		"both boundaries":        {open, [][]string{{everywhere + full + spares}, {inspected + only("GET", "/**")}}, inspected + only("GET", "**") + spares},
		"a method and a path":    {open, [][]string{{everywhere + only("GET", "/**")}, {inspected + only("*", "/v1/**")}}, inspected + only("GET", "/v1/**")},
		"audit, then enforced":   {open, [][]string{{anyHost + ", protocol: rest" + reads}, {inspected + only("POST", "/x")}}, inspected + only("POST", "/x")},
		"a neighbour's rule":     {inspected + only("*", "/**"), [][]string{{everywhere + only("GET", "/**") + ", path: '/v1/**'"}}, inspected + only("GET", "/v1/**")},
		"no boundary":            {open, nil, same},
		"a plain host":           {open, [][]string{{anyHost}}, same},
		"another program":        {open, [][]string{{wget + ": " + enforced + reads}}, same},
		"a request within":       {inspected + only("GET", "/x"), [][]string{{everywhere + reads + spares}}, same},
		"a request outside":      {inspected + only("POST", "/x"), [][]string{{everywhere + reads}}, same},
		"a denied request":       {inspected + only("GET", "/admin"), [][]string{{everywhere + reads + spares}}, same},
	} {
		t.Run(name, func(t *testing.T) {
			var boundaries []*policy.Policy
			for _, rules := range c.boundaries {
				boundaries = append(boundaries, policyOf(t, rules...))
			}
			want := ruleOf(t, c.draft)
			if c.want != same {
				want = ruleOf(t, c.want)
			}
			if got, changed := ruleOf(t, c.draft).Narrow(boundaries...); got.Document() != want.Document() || changed != (c.want != same) {
				t.Errorf("changed: %v, got\n%swant\n%s", changed, got.Document(), want.Document())
			}
		})
	}
}

func TestNarrowingNeverWidensAndSettlesAtOnce(t *testing.T) {
	exact := strings.NewReplacer("'*.example.com'", "api.example.com", "[443, 8443]", "[443]")
	narrowings := 0
	rapid.Check(t, func(t *rapid.T) {
		draft, err := Parse(document(curl + ": " + exact.Replace(drawEndpoint(t, []string{"", "", "", "rest", "rest", "graphql", "websocket", "mcp"}))))
		if err != nil {
			t.Fatal(err)
		}
		boundaries := rapid.SliceOfN(rapid.Custom(drawCrowd), 1, 2).Draw(t, "boundaries")
		narrow, changed := draft.Narrow(boundaries...)
		if !changed {
			return
		}
		narrowings++
		if _, again := narrow.Narrow(boundaries...); again {
			t.Fatal("it was narrowed twice")
		}
		before, after := judgeOf(t, draft.Alone()), judgeOf(t, narrow.Alone())
		for _, flow := range everyFlow {
			was, is := before.Connect(context.Background(), flow), after.Connect(context.Background(), flow)
			for _, p := range everyProbe {
				if p.on(was).Verdict == policy.Deny && p.on(is).Verdict != policy.Deny {
					t.Fatalf("%+v %+v passes only\n%s", flow, p, narrow.Document())
				}
			}
		}
	})
	if narrowings == 0 {
		t.Error("no draft was narrowed")
	}
}
