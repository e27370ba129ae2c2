// Package confine holds the two kernel restrictions that every workload process
// runs under: Landlock file rules ([Files]) and a seccomp filter ([InstallFilter]).
//
// Both bind the calling thread only, which must be locked and have no_new_privs.
// The system calls are made directly: go-landlock opens paths anew each time and binds
// all threads, and go-seccomp-bpf compares 64 bits of arguments that the kernel cuts to 32.
package confine
