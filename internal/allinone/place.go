package allinone

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/openshell/openshell/internal/durable"
)

const placeVersion = 1

// place is a file that remembers which variable says where a store is. Any command may start a
// gateway, and one from a shell that lacks the variable would otherwise begin a second store unseen.
type place struct {
	Version  int    `json:"version"`
	Variable string `json:"variable"`
}

// checkPlace fails if another variable was saved. Call remember once the store has opened.
func checkPlace(path, what, variable string) (remember func() error, err error) {
	var before place
	now := place{placeVersion, variable}
	text, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && variable != "":
		return func() error { return durable.WriteJSON(path, now) }, nil
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case json.Unmarshal(text, &before) != nil || before.Version != placeVersion:
		return nil, fmt.Errorf("%s is damaged or from a newer version; upgrade OpenShell, or remove it", path)
	case before != now:
		return nil, fmt.Errorf("this gateway's %s is where %s said, but it would now go by %s; set the variables as before or, to begin another %[1]s, remove %[4]s",
			what, before.Variable, cmp.Or(variable, "the default"), path)
	}
	return func() error { return nil }, nil
}
