package image

import (
	"debug/elf"
	"fmt"
	"slices"
)

// CheckStatic refuses a program of ours that would need an image's loader and libraries.
func CheckStatic(path string) error {
	program, err := elf.Open(path)
	if err != nil {
		return fmt.Errorf("%s cannot be read as a program: %w; build it again with `make build`", path, err)
	}
	defer program.Close()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return fmt.Errorf("%s is linked dynamically, so it would load the image's code; build it with CGO_ENABLED=0, as `make build` does", path)
	}
	return nil
}
