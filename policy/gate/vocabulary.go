package gate

import "slices"

// KnownMCPMethods returns the methods that mcp.allow_all_known_mcp_methods permits.
func KnownMCPMethods() []string { return slices.Clone(knownMCPMethods) }
