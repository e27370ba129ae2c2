package directory

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseAddresses(t *testing.T) {
	got, err := ParseAddresses("unix:///run/a.sock, provers.example.com:7443,[2001:db8::1]:1,")
	if fmt.Sprint(got) != "[unix:/run/a.sock provers.example.com:7443 [2001:db8::1]:1]" {
		t.Errorf("got %v, %v", got, err)
	}
	for _, bad := range []string{"unix:a.sock", "/run/a.sock", "example.com", ":7443", "example.com:0", "example.com:70000", "dns:///example.com:1", "a@b:1"} {
		if _, err := ParseAddresses(bad); !strings.Contains(fmt.Sprint(err), "HOST:PORT") {
			t.Errorf("%s: got %v", bad, err)
		}
	}
}
