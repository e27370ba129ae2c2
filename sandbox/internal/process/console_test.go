package process

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	processv1 "github.com/openshell/openshell/proto/openshell/process/v1"
)

// In the model, stderr is in upper case. The command writes aside, as fast as it is let.
func TestOutputIsExactAcrossBreaks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const longest = 40
		capacity := rapid.IntRange(longest, 200).Draw(t, "capacity")
		writes := rapid.SliceOf(rapid.StringMatching(`[a-z]{1,40}|[A-Z]{1,40}`)).Draw(t, "writes")
		c := newConsole(capacity)
		c.ahead = uint64(capacity)
		k := c.takeOver(0, true, &processv1.Started{})
		var want, got []byte
		for _, text := range writes {
			want = append(want, text...)
		}
		go func() {
			for _, text := range writes {
				c.write(bytes.ToLower([]byte(text)), text[0] < 'a')
			}
			c.noteEnded()
			c.finish(&processv1.Exit{Code: 3})
		}()
		// The steps are drawn first, since the size of a frame depends on timing.
		steps := rapid.SliceOf(rapid.IntRange(0, 3*capacity)).Draw(t, "steps")
		for acknowledged := 0; ; {
			// A step breaks the stream and loses some of what was not acknowledged, or does nothing.
			if len(steps) > 0 {
				if lost := steps[0]; lost <= capacity {
					if lost%2 == 0 { // Otherwise the sandbox has not noticed.
						k.leave()
					}
					got = got[:max(acknowledged, len(got)-lost)]
					stale := k
					k, acknowledged = c.takeOver(uint64(len(got)), true, &processv1.Started{}), len(got)
					stale.acknowledge(uint64(len(want)))
				}
				steps = steps[1:]
			}
			if len(got)-acknowledged > capacity-longest {
				acknowledged = len(got)
				k.acknowledge(uint64(acknowledged))
			}
			frame, err := k.next()
			if err != nil || frame.GetExit().GetOutputLost() {
				t.Fatalf("got %v, %v", frame, err)
			}
			if frame.GetExit() != nil {
				break
			}
			got = append(append(got, frame.GetStdout()...), bytes.ToUpper(frame.GetStderr())...)
			if len(got)-acknowledged > capacity {
				t.Fatalf("%d bytes were sent beyond the acknowledgement", len(got)-acknowledged)
			}
		}
		if !bytes.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestAFailedStreamCannotEndTheInputThatItLost(t *testing.T) {
	c := newConsole(replayCapacity)
	k := c.takeOver(0, true, &processv1.Started{})
	k.queueInput([]byte("kept"))
	k.fail(errLeft)
	k.queueInput([]byte("lost"))
	k.closeInput()
	signalled, started := k.maySignal(), &processv1.Started{}
	c.takeOver(0, true, started)
	if signalled || c.inputClosed || started.GetStdinReceived() != 4 || started.GetControlsReceived() != 0 {
		t.Fatalf("signalled: %t, closed: %t, %v", signalled, c.inputClosed, started)
	}
}
