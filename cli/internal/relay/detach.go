package relay

const (
	ctrlD = 0x04
	ctrlP = 0x10
	ctrlQ = 0x11
)

// detachKeys finds the keys that detach, across reads. The zero value finds none.
type detachKeys struct {
	sequence  bool // Ctrl-P Ctrl-Q
	endOfFile bool // Ctrl-D
	held      bool // a Ctrl-P waits for the next key
}

// filter returns the input that is meant for the program.
func (k *detachKeys) filter(typed []byte) (pass []byte, detach bool) {
	if !k.sequence && !k.endOfFile {
		return typed, false
	}
	for _, key := range typed {
		if k.held {
			if k.held = false; key == ctrlQ {
				return pass, true
			}
			pass = append(pass, ctrlP)
		}
		switch {
		case k.endOfFile && key == ctrlD:
			return pass, true
		case k.sequence && key == ctrlP:
			k.held = true
		default:
			pass = append(pass, key)
		}
	}
	return pass, false
}
