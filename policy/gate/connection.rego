# The connection gate: which endpoints does this program reach at this host and port?
#
# input.candidates holds the endpoints whose host may match, each with the binaries
# of its rule. Wildcards are matched by the same compiled patterns that validation
# uses, so that a pattern has one meaning everywhere.
package openshell.connection

# Candidates that name the destination, whoever is calling.
listed contains i if {
	some i, endpoint in input.candidates
	input.port in endpoint.ports
	host_matches(endpoint.host)
}

# [candidate, binary] pairs that admit the caller. None means deny.
admitted contains [i, j] if {
	some i in listed
	some j, binary in input.candidates[i].binaries
	program_matches(binary)
}

host_matches(host) if host == input.host

host_matches(host) if {
	host != input.host
	openshell.host_match(host, input.host)
}

# input.programs holds the caller and its ancestors. Any of them counts.
program_matches(binary) if binary in input.programs

program_matches(binary) if {
	contains(binary, "*")
	some program in input.programs
	openshell.binary_match(binary, program)
}

result := {"listed": listed, "admitted": admitted}
