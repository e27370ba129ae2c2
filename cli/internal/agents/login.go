package agents

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"

	"github.com/openshell/openshell/internal/lazyregexp"
)

const (
	// ChatGPT is the profile, and the name, of the provider that a login makes.
	ChatGPT = "chatgpt"
	// ChatGPTKey is its credential.
	ChatGPTKey = "CHATGPT_ACCESS_TOKEN"
	// chatGPTClient is the public OAuth client that both agents sign in as.
	chatGPTClient = "app_EMoamEEZ73f0CkXaXp7hrann"
	accountClaim  = "https://api.openai.com/auth"
)

// word is what a launcher can put into JSON as it is.
var word = lazyregexp.New(`^[\w.-]{1,128}$`)

// Login says how to have an agent sign in apart from the user's own login.
type Login struct {
	Args []string
	// Variable moves the folder in which it then writes File.
	Variable, File string
}

// A Subscription is what is kept of a login.
type Subscription struct {
	// Material is secret, and for the refresh.
	Material map[string]string
	// Config is what the sandbox is told.
	Config map[string]string
}

type account struct {
	ID   string `json:"chatgpt_account_id"`
	User string `json:"chatgpt_user_id,omitempty"`
	Plan string `json:"chatgpt_plan_type,omitempty"`
}

// ReadLogin reads the file of either agent. Its errors quote nothing of it.
func ReadLogin(file []byte) (Subscription, error) {
	var saved struct {
		Codex struct {
			ID      string `json:"id_token"`
			Refresh string `json:"refresh_token"`
			Account string `json:"account_id"`
		} `json:"tokens"`
		OpenCode struct{ Access, Refresh, AccountID string } `json:"openai"`
	}
	_ = json.Unmarshal(file, &saved) // what it lacks is named below
	refresh, owner := cmp.Or(saved.Codex.Refresh, saved.OpenCode.Refresh), accountIn(cmp.Or(saved.Codex.ID, saved.OpenCode.Access))
	if owner.ID = cmp.Or(saved.Codex.Account, saved.OpenCode.AccountID, owner.ID); refresh == "" || !word.MatchString(owner.ID) {
		return Subscription{}, errors.New("the login gave no refresh token or no account; sign in with ChatGPT, and keep an API key with `openshell provider create`")
	}
	claims, _ := json.Marshal(map[string]account{accountClaim: owner})
	return Subscription{
		Material: map[string]string{"client_id": chatGPTClient, "refresh_token": refresh},
		Config:   map[string]string{"CHATGPT_ACCOUNT_ID": owner.ID, "CHATGPT_CLAIMS": base64.RawURLEncoding.EncodeToString(claims)},
	}, nil
}

// accountIn reads a token that the issuer has just sent, and so checks no signature.
func accountIn(token string) (found account) {
	var claims map[string]json.RawMessage
	if parts := strings.Split(token, "."); len(parts) == 3 {
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
		if json.Unmarshal(payload, &claims) == nil {
			_ = json.Unmarshal(claims[accountClaim], &found) // an agent runs without a plan's name
		}
	}
	return found
}
