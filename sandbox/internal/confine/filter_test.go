package confine

import (
	"encoding/binary"
	"slices"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

func interpreter(t *testing.T, program []unix.SockFilter) *bpf.VM {
	var instructions []bpf.Instruction
	for _, i := range program {
		instructions = append(instructions, bpf.RawInstruction{Op: i.Code, Jt: i.Jt, Jf: i.Jf, K: i.K}.Disassemble())
	}
	vm, err := bpf.NewVM(instructions)
	if err != nil {
		t.Fatal(err)
	}
	return vm
}

// evaluate runs the filter in the interpreter, whose words are big-endian.
func evaluate(t rapid.TB, vm *bpf.VM, arch, number uint32, args [6]uint64) uint32 {
	words := []uint32{number, arch, 0, 0}
	for _, arg := range args {
		words = append(words, uint32(arg), uint32(arg>>32))
	}
	data, _ := binary.Append(nil, binary.BigEndian, words)
	action, err := vm.Run(data)
	if err != nil {
		t.Fatal(err)
	}
	return uint32(action)
}

func TestForeignArchitectureKills(t *testing.T) {
	for _, arch := range []uint32{unix.AUDIT_ARCH_I386, unix.AUDIT_ARCH_ARM} {
		if action := evaluate(t, interpreter(t, assemble(rules(false))), arch, unix.SYS_GETPID, [6]uint64{}); action != unix.SECCOMP_RET_KILL_PROCESS {
			t.Errorf("architecture %#x: action %#x", arch, action)
		}
	}
}

func TestFilterFollowsTheTable(t *testing.T) {
	table := rules(true)
	vm := interpreter(t, assemble(table))
	rapid.Check(t, func(t *rapid.T) {
		for _, near := range table {
			var args [6]uint64
			for _, c := range near.when {
				low := rapid.SampledFrom([]uint32{c.value, c.value, c.value | ^c.mask, c.mask, c.value + 1}).Draw(t, "low")
				args[c.argument] = uint64(rapid.Uint32().Draw(t, "junk"))<<32 | uint64(low)
			}
			want := uint32(allow)
			for _, r := range slices.Backward(table) {
				fails := func(c condition) bool { return (uint32(args[c.argument])&c.mask == c.value) == c.negated }
				if r.call == near.call && !slices.ContainsFunc(r.when, fails) {
					want = r.action
				}
			}
			if got := evaluate(t, vm, auditArch, near.call, args); got != want {
				t.Fatalf("call %d %x: got %#x, want %#x", near.call, args, got, want)
			}
		}
	})
}
