package boundary

import (
	"context"
	"sync"

	"github.com/openshell/openshell/gateway/internal/fault"
)

// Turns lets a workspace have one check at a time, so that it cannot fill the queue that every workspace waits in. The zero value is ready.
type Turns struct {
	// busy has a channel for each workspace with a check under way, which is closed at its end.
	busy sync.Map
}

// Take waits for the workspace's turn.
func (t *Turns) Take(ctx context.Context, workspace string) (done func(), err error) {
	mine := make(chan struct{})
	for {
		ended, taken := t.busy.LoadOrStore(workspace, mine)
		if !taken {
			return func() {
				t.busy.Delete(workspace)
				close(mine)
			}, nil
		}
		select {
		case <-ended.(chan struct{}):
		case <-ctx.Done():
			return nil, fault.ServiceFailed.New("the workspace's boundary checks run one at a time, and this one got no turn; try again")
		}
	}
}
