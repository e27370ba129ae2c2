package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/openshell/openshell/audit/internal/sink"
	"github.com/openshell/openshell/internal/lazyregexp"
	"github.com/openshell/openshell/internal/safetext"
)

const (
	settingsVersion  = 1
	maxSettingsBytes = 64 << 10
	maxSinks         = 16
	day              = 24 * time.Hour
)

type limit struct {
	age  time.Duration
	size int64
}

// settings are what an audit.yaml decides.
type settings struct {
	// sandbox is for each sandbox's own events, and control for each kind of the gateway's.
	sandbox, control limit
	// totalSize is for those of all sandboxes.
	totalSize       int64
	checkpointEvery time.Duration
	sinks           []sink.Config
}

// defaults are what a laptop can spare. One sandbox's share is some 250,000 requests.
var defaults = settings{sandbox: limit{30 * day, 64 << 20}, control: limit{365 * day, 256 << 20}, totalSize: 1 << 30, checkpointEvery: time.Minute}

// describe is for the trail, so it leaves out all of a URL that could be a token.
func (s settings) describe() string {
	text := fmt.Sprintf("sandbox_age=%v sandbox_size=%d total_size=%d control_age=%v control_size=%d checkpoint_every=%v",
		s.sandbox.age, s.sandbox.size, s.totalSize, s.control.age, s.control.size, s.checkpointEvery)
	for _, c := range s.sinks {
		to := fmt.Sprintf("%s,%d,%d", c.Folder, c.Files, c.FileBytes)
		if address, err := url.Parse(c.URL); err == nil && c.URL != "" {
			to = strings.TrimSuffix(address.Scheme+"://"+address.Host+","+c.Index, ",")
		}
		text += fmt.Sprintf(" sink=%s,%s,%s", c.Name, c.Type, safetext.Clip(to, maxErrorBytes))
	}
	return text
}

type settingsFile struct {
	Version string
	// The services' own sections are read by package config.
	Gateway, Credstore, Audit, Prover yaml.Node
	Retention                         struct {
		SandboxAge  string `yaml:"sandbox_age"`
		SandboxSize string `yaml:"sandbox_size"`
		TotalSize   string `yaml:"total_size"`
		ControlAge  string `yaml:"control_age"`
		ControlSize string `yaml:"control_size"`
	}
	CheckpointEvery string `yaml:"checkpoint_every"`
	Sinks           []struct {
		sink.Config `yaml:",inline"`
		FileSize    string `yaml:"file_size"`
	}
}

func readSettings(path string) (settings, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return defaults, nil
	} else if err != nil {
		return defaults, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSettingsBytes+1))
	if err != nil {
		return defaults, err
	}
	read, err := parseSettings(text, filepath.Dir(path))
	if err != nil {
		return defaults, fmt.Errorf("%s: %w; docs/audit.md has the format", path, err)
	}
	return read, nil
}

// The decoder's messages name our types, and quote values, which may be misplaced tokens.
var (
	unknownKey = lazyregexp.New(`field (.{0,60}?) not found in type .*`)
	wrongKind  = lazyregexp.New(`(?s)cannot unmarshal .*`)
)

// parseSettings takes relative paths to be in folder.
func parseSettings(text []byte, folder string) (settings, error) {
	var file settingsFile
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	err := decoder.Decode(&file)
	typeError, isTypeError := errors.AsType[*yaml.TypeError](err)
	switch {
	case len(text) > maxSettingsBytes:
		return defaults, fmt.Errorf("it is larger than %d KiB", maxSettingsBytes>>10)
	case file.Version != "" && file.Version != strconv.Itoa(settingsVersion):
		return defaults, fmt.Errorf("version %.20q is not %d; correct it, or upgrade OpenShell", file.Version, settingsVersion)
	case isTypeError:
		return defaults, errors.New(wrongKind.ReplaceAllString(unknownKey.ReplaceAllString(typeError.Errors[0], `unknown key "$1"`), "the value is of the wrong kind"))
	case err != nil && !errors.Is(err, io.EOF):
		return defaults, err
	case file.Version == "":
		return defaults, fmt.Errorf("it must begin with `version: %d`", settingsVersion)
	case len(file.Sinks) > maxSinks:
		return defaults, fmt.Errorf("it has more than %d sinks", maxSinks)
	}
	for rest := any(nil); !errors.Is(err, io.EOF); {
		if err = decoder.Decode(&rest); rest != nil || err != nil && !errors.Is(err, io.EOF) {
			return defaults, errors.New("it goes on after a line of ---; keep one document")
		}
	}
	s, keep := defaults, file.Retention
	err = errors.Join(
		ages.parse("sandbox_age", keep.SandboxAge, (*int64)(&s.sandbox.age)), sizes.parse("sandbox_size", keep.SandboxSize, &s.sandbox.size),
		ages.parse("control_age", keep.ControlAge, (*int64)(&s.control.age)), sizes.parse("control_size", keep.ControlSize, &s.control.size),
		sizes.parse("total_size", keep.TotalSize, &s.totalSize), ages.parse("checkpoint_every", file.CheckpointEvery, (*int64)(&s.checkpointEvery)))
	names := map[string]bool{filesSink: true}
	for i, entry := range file.Sinks {
		if !sinkName.MatchString(entry.Name) || names[entry.Name] {
			return s, fmt.Errorf("sink %d needs a name of its own, other than %q, of up to 40 letters, digits, - and _", i+1, filesSink)
		}
		names[entry.Name], err = true, errors.Join(err, sizes.parse("file_size", entry.FileSize, &entry.FileBytes))
		for _, path := range []*string{&entry.Folder, &entry.TokenFile, &entry.CAFile, &entry.CertFile, &entry.KeyFile} {
			if strings.HasPrefix(*path, "~") {
				return s, fmt.Errorf("sink %s: a path cannot begin with ~; write it in full", entry.Name)
			} else if *path != "" && !filepath.IsAbs(*path) {
				*path = filepath.Join(folder, *path)
			}
		}
		s.sinks = append(s.sinks, entry.Config)
	}
	return s, err
}

var (
	sinkName = lazyregexp.New(`^[\w-]{1,40}$`)
	quantity = lazyregexp.New(`^([1-9]\d{0,9}) ?(\pL+)$`)

	ages  = units{"30d, 12h, 5m or 10s", map[string]int64{"s": int64(time.Second), "m": int64(time.Minute), "h": int64(time.Hour), "d": int64(day)}}
	sizes = units{"512KiB, 64MiB or 2GiB", map[string]int64{"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40, "KB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12}}
)

type units struct {
	examples string
	scales   map[string]int64
}

// parse leaves the default if there is no text.
func (u units) parse(key, text string, result *int64) error {
	if text == "" {
		return nil
	}
	if parts := quantity.FindStringSubmatch(text); parts != nil && u.scales[parts[2]] != 0 {
		if n, _ := strconv.ParseInt(parts[1], 10, 64); n <= math.MaxInt64/2/u.scales[parts[2]] {
			*result = n * u.scales[parts[2]]
			return nil
		}
		return fmt.Errorf("%s: %s is too much", key, text)
	}
	return fmt.Errorf("%s: %.40q is not a whole number above 0 and a unit, such as %s", key, text, u.examples)
}
