package agents

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func loginFile(refresh, account string) []byte {
	claims := base64.RawURLEncoding.EncodeToString([]byte(`{"email": "me@example.com", "` + accountClaim + `": {"chatgpt_plan_type": "pro"}}`))
	file, _ := json.Marshal(map[string]any{"tokens": map[string]string{"id_token": "e30." + claims + ".signature", "refresh_token": refresh, "account_id": account}})
	return file
}

func TestOnlyTheAgentsOwnConnectionIsAnErrand(t *testing.T) {
	codex := Find("codex")
	if !codex.IsErrand("/npm/vendor/codex", "raw.githubusercontent.com") {
		t.Error("its own announcement is no errand")
	}
	if codex.IsErrand("/usr/bin/curl", "raw.githubusercontent.com") || codex.IsErrand("/npm/vendor/codex", "example.com") {
		t.Error("a connection that the task may need is an errand")
	}
}

func TestSandboxIsToldOnlyTheAccount(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret, account := "secret"+rapid.StringMatching(`\w{8}`).Draw(t, "token"), rapid.StringMatching(`[a-z"$ ]{0,3}`).Draw(t, "account")
		got, err := ReadLogin(loginFile(secret, account))
		claims, _ := base64.RawURLEncoding.DecodeString(got.Config["CHATGPT_CLAIMS"])
		if told := fmt.Sprint(got.Config, string(claims), err); strings.Contains(told, secret) || strings.Contains(told, "me@") {
			t.Fatal(told)
		}
		if plain := account != "" && !strings.ContainsAny(account, `"$ `); plain != (err == nil) || plain && (got.Material["refresh_token"] != secret || !strings.Contains(string(claims), "pro")) {
			t.Fatal(got, err)
		}
	})
}

func FuzzReadLogin(f *testing.F) {
	f.Add(loginFile("r", "a"))
	f.Add([]byte(`{"openai": {"refresh": "r", "accountId": "a", "access": "a.b.c"}}`))
	f.Fuzz(func(t *testing.T, file []byte) {
		got, _ := ReadLogin(file)
		for name, value := range got.Config {
			if !json.Valid([]byte(`"`+value+`"`)) || strings.Contains(value, `\`) {
				t.Fatalf("%s would spoil a launcher's JSON: %q", name, value)
			}
		}
	})
}
