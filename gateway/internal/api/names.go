package api

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
)

const (
	globalScope = "global"
	// maxNameLength leaves room for a name within a host name.
	maxNameLength = 19
	maxPageSize   = 1000
)

var dnsLabel = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)

// ref names a sandbox, and if uid is set only the one with that uid.
type ref struct{ workspace, name, uid string }

func (r ref) String() string { return "workspaces/" + r.workspace + "/sandboxes/" + r.name }

func (r ref) find(tx store.Tx) (*store.Sandbox, error) {
	sandbox, err := tx.SandboxNamed(r.workspace, r.name)
	if err == nil && (sandbox == nil || r.uid != "" && sandbox.UID() != r.uid) {
		return nil, fault.NoSandbox.New("sandbox %.80q not found; see `openshell sandbox list`", r.name)
	}
	return sandbox, err
}

// checkWorkspace refuses a name that none can have. The door has looked up any other.
func checkWorkspace(workspace string) error {
	if checkLabel("workspace", workspace, maxNameLength) != nil {
		return fault.MissingWorkspace(workspace)
	}
	return nil
}

func parseParent(parent string) (workspace string, err error) {
	workspace, ok := strings.CutPrefix(parent, "workspaces/")
	if !ok || workspace == "" || strings.Contains(workspace, "/") {
		return "", fault.InvalidRequest.New("%.80q does not name a workspace; write workspaces/WORKSPACE", parent)
	}
	return workspace, checkWorkspace(workspace)
}

func parseRef(name, uid string) (ref, error) {
	parts := strings.Split(name, "/")
	if len(parts) != 4 || parts[0] != "workspaces" || parts[2] != "sandboxes" || parts[1] == "" || parts[3] == "" {
		return ref{}, fault.InvalidRequest.New("%.120q does not name a sandbox; write workspaces/WORKSPACE/sandboxes/SANDBOX", name)
	}
	return ref{parts[1], parts[3], uid}, checkWorkspace(parts[1])
}

// findScope returns the sandbox that a scope names, or nil for the global scope.
func findScope(tx store.Tx, scope string) (*store.Sandbox, error) {
	if scope == globalScope {
		return nil, nil
	}
	at, err := parseRef(scope, "")
	if err != nil {
		return nil, err
	}
	return at.find(tx)
}

func checkName(name string) error { return checkLabel("sandbox", name, maxNameLength) }

func checkLabel(kind, name string, limit int) error {
	if len(name) > limit || !dnsLabel.MatchString(name) {
		return fault.InvalidRequest.New("%.80q cannot be a %s's name; use at most %d lower-case letters, digits and hyphens, with no hyphen at either end", name, kind, limit)
	}
	return nil
}

func hasLabels(labels, wanted map[string]string) bool {
	for key, want := range wanted {
		if value, ok := labels[key]; !ok || value != want {
			return false
		}
	}
	return true
}

// generateName has 50 random bits, which makes a clash too unlikely to plan for.
func generateName() string { return "sb-" + strings.ToLower(rand.Text()[:10]) }

func pageSize(asked int32, fallback int) (int, error) {
	if asked < 0 {
		return 0, fault.InvalidRequest.New("the page size cannot be negative; use 1 to %d", maxPageSize)
	}
	return min(cmp.Or(int(asked), fallback), maxPageSize), nil
}

var errPageToken = fault.InvalidRequest.New("the page token is not from this list; pass the one from the previous page, or none")

// A page token holds its list's name and the last item of the previous page.
func makePageToken(list, last string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(list + " " + last))
}

func parsePageToken(list, pageToken string) (last string, err error) {
	if pageToken == "" {
		return "", nil
	}
	decoded, err := base64.RawURLEncoding.DecodeString(pageToken)
	last, ok := strings.CutPrefix(string(decoded), list+" ")
	if err != nil || !ok || last == "" || !utf8.ValidString(last) || strings.ContainsRune(last, 0) {
		return "", errPageToken
	}
	return last, nil
}

// parsePosition reads the page token of a list that is ordered by a number.
func parsePosition(list, pageToken string) (int64, error) {
	last, err := parsePageToken(list, pageToken)
	if err != nil || last == "" {
		return 0, err
	}
	position, err := strconv.ParseInt(last, 10, 64)
	if err != nil {
		return 0, errPageToken
	}
	return position, nil
}
