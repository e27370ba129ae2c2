// Package learning holds the words by which a supervisor says that it is learning, and a client hears it.
package learning

import "slices"

// The engines of decisions that no rule made. Their cause is the one that enforcing would have given.
const (
	ConnectionEngine = "learn"
	RequestEngine    = "l7-learn"
)

// CauseWebSocket marks a learned upgrade that is a valid WebSocket handshake.
const CauseWebSocket = "websocket"

// The states of the configuration events that begin and end learning.
const (
	Began = "LEARNING"
	Ended = "LEARNING_ENDED"
)

// Warning is among a sandbox's warnings for just as long as its supervisor learns.
const Warning = "LEARNING: every program in the sandbox can reach any public host, and send it whatever it can read"

// InForce reports whether a sandbox with these warnings is learning.
func InForce(warnings []string) bool { return slices.Contains(warnings, Warning) }

// Allowed reports whether a decision of this engine was learning's.
func Allowed(engine string) bool { return engine == ConnectionEngine || engine == RequestEngine }
