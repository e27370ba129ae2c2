module github.com/openshell/openshell/sdk/go

go 1.26.0

replace github.com/openshell/openshell/proto => ../../proto

require (
	github.com/openshell/openshell/proto v0.0.0-20270101064423-6b93ad3fd1aa
	google.golang.org/genproto/googleapis/rpc v0.0.0-20261208174415-ec42e8b014cb
	google.golang.org/grpc v1.86.0
	google.golang.org/protobuf v1.36.12
)

require (
	github.com/openshell/openshell/internal/client v0.0.0-20270101052133-f35e647695d6
	golang.org/x/net v0.65.0 // indirect
	golang.org/x/oauth2 v0.38.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
	golang.org/x/text v0.45.0 // indirect
)

replace github.com/openshell/openshell/internal/client => ../../internal/client
