package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
)

const uncleanEnd = "openshell.audit.unclean_end"

var soakName = regexp.MustCompile(`^(l\d+-\d+|first-\w+|` + steadyName + `)$`)

// trailEvent is what the soak reads of an exported event.
type trailEvent struct {
	Action, State string
	Activity      string `json:"activity_name"`
	App           struct{ Name string }
	Device        struct{ Container struct{ Name, UID string } }
	Metadata      struct{ Sequence int }
	Unmapped      struct{ Stream string }
	Destination   struct{ Domain, IP string } `json:"dst_endpoint"`
	Finding       struct{ UID string }        `json:"finding_info"`
	Request       struct {
		Method string `json:"http_method"`
		URL    struct{ Path string }
	} `json:"http_request"`
}

type trail []trailEvent

func (s *soak) trail() (events trail) {
	for line := range strings.Lines(s.export().omits(soakKeyStem).stdout) {
		var event trailEvent
		check(s.t, json.Unmarshal([]byte(line), &event))
		events = append(events, event)
	}
	return events
}

func (events trail) tally() map[string]int {
	counts := map[string]int{"events": len(events)}
	for _, e := range events {
		if e.Finding.UID != "" {
			counts[e.Finding.UID]++
		} else if e.Action == "Denied" {
			counts["denied "+cmp.Or(e.Destination.Domain, e.Destination.IP)]++
		}
	}
	return counts
}

// gaps lists what the trail lacks and does not own up to. No spool fills at this rate, so
// the only excuse is a killed supervisor, and only for a workload's very last requests.
func (s *soak) gaps(events trail) (gaps []string) {
	last, ended, killed, recorded := map[string]int{}, map[string]bool{}, map[string]bool{}, map[string]int{}
	for _, e := range events {
		stream, name := e.Unmapped.Stream, e.Device.Container.Name
		if e.Metadata.Sequence > 0 && stream != "" {
			if e.Metadata.Sequence != last[stream]+1 {
				gaps = append(gaps, fmt.Sprintf("the stream %s of %q skips from %d to %d", stream, name, last[stream], e.Metadata.Sequence))
			}
			last[stream] = e.Metadata.Sequence
		}
		if e.Finding.UID == uncleanEnd {
			// The name of a run's sandbox is the gateway's choice, so its workload does not know it.
			killed[name], killed["run"] = true, killed["run"] || !soakName.MatchString(name)
		}
		ended[stream] = ended[stream] || e.Finding.UID == uncleanEnd || e.App.Name == "supervisor"
		recorded[e.Request.Method+" "+e.Request.URL.Path]++
		recorded[name+" "+cmp.Or(e.State, e.Activity)]++
	}
	for stream := range last {
		if !ended[stream] && !strings.HasPrefix(stream, "gateway/") {
			gaps = append(gaps, fmt.Sprintf("the stream %s has no end, after %d events", stream, last[stream]))
		}
	}
	requests, newest := s.requests(), map[string]int{}
	for _, request := range requests {
		_, path, _ := strings.Cut(request, " ")
		from := parseRoamed(path)
		newest[from.run] = max(newest[from.run], from.number)
	}
	for _, request := range requests {
		_, path, _ := strings.Cut(request, " ")
		if from := parseRoamed(path); recorded[request] == 0 && (!killed[from.sandbox] || from.number < newest[from.run]) {
			gaps = append(gaps, request+" was served, and has no event")
		}
	}
	for change, times := range s.promised {
		if recorded[change] < times {
			gaps = append(gaps, fmt.Sprintf("%q was acknowledged %d times, and recorded %d times", change, times, recorded[change]))
		}
	}
	return gaps
}

func (s *soak) verify() []string {
	if r := s.openshell("audit", "verify"); r.code != 0 {
		return []string{"audit verify: " + r.stdout + r.stderr}
	}
	return nil
}
