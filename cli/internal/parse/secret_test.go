package parse

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestPairsTakeValuesAndVariables(t *testing.T) {
	got, err := Pairs([]string{"A=x=y", "API_KEY", "GONE="}, func(string) string { return "key\r\n" })
	if gone, listed := got["GONE"]; err != nil || got["A"] != "x=y" || got["API_KEY"] != "key" || gone != "" || !listed {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestNoErrorRepeatsAMisplacedKey(t *testing.T) {
	unset := func(string) string { return "" }
	rapid.Check(t, func(t *rapid.T) {
		key := rapid.StringMatching(`(ghp_|sk-|AKIA)[A-Za-z0-9]{15}[0-9]`).Draw(t, "key")
		_, bare := Pairs([]string{key}, unset)
		_, twice := Pairs([]string{key + "==", key + "=="}, unset)
		_, material := Material(nil, []string{"client_secret=" + key}, unset)
		_, expiry := Expiries([]string{"KEY=" + key})
		for _, err := range []error{bare, twice, material, expiry} {
			if err == nil || strings.Contains(err.Error(), key) {
				t.Fatalf("got %v", err)
			}
		}
	})
}
