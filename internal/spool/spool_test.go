package spool

import (
	"testing"

	"pgregory.net/rapid"

	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

func TestDamageCostsOnlyWhatFollowsIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		messages, segment := rapid.SliceOfN(rapid.String(), 1, 8).Draw(t, "messages"), []byte(Header)
		var ends []int
		for _, message := range messages {
			segment, _ = AppendFrame(segment, &auditv1.Event{Sequence: 1, Message: message})
			ends = append(ends, len(segment))
		}
		at := rapid.IntRange(0, len(segment)).Draw(t, "damage")
		if at < len(segment) && rapid.Bool().Draw(t, "flip") {
			segment[at] ^= rapid.ByteMin(1).Draw(t, "bits")
		} else {
			segment = segment[:at]
		}
		events := Split(segment).Events()
		for i, end := range ends {
			if end <= at != (i < len(events)) || i < len(events) && events[i].GetMessage() != messages[i] {
				t.Fatalf("damage at %d among %v left %v", at, ends, events)
			}
		}
	})
}

func FuzzDecode(f *testing.F) {
	frame, _ := AppendFrame(nil, &auditv1.Event{Sequence: 1})
	f.Add(frame)
	f.Fuzz(func(t *testing.T, frames []byte) {
		if events := Split(append([]byte(Header), frames...)).Events(); len(events) > min(MaxEvents, len(frames)/frameHead) {
			t.Fatalf("%d events from %d bytes", len(events), len(frames))
		}
	})
}
