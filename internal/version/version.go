// Package version holds the version that every program reports.
package version

// Current is set by the linker in release builds.
var Current = "0.1.0-dev"
