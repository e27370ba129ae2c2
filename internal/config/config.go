// Package config gives a service its settings: each from its flag, else from its variable,
// else from the service's section of the one configuration file, else from its default.
// docs/deploy.md has the format.
package config

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	// FileVariable stands in for --config.
	FileVariable   = "OPENSHELL_CONFIG"
	maxSecretBytes = 16 << 10
)

var urlOrLogin = regexp.MustCompile(`://|\bpassword=`)

// Kind says how an option's text is read.
type Kind int

const (
	// Text is taken as it is.
	Text Kind = iota
	// Path is made absolute. In the file, it starts from the file's folder.
	Path
	// List is separated by commas. In the file it may also be a sequence.
	List
	// Switch is a flag that needs no value.
	Switch
	// Secret comes from its variable, or from the file that the option NAME-file names. It has no flag and no key.
	Secret
)

// Option is one setting.
type Option struct {
	// Name is that of the flag. The key has underscores for its dashes.
	Name, Default, Usage string
	Kind                 Kind
	// Variable is the service's prefix and the key in capitals, unless it is given.
	Variable string
	// Parse, if it is set, gets the value that won, also an empty one.
	Parse func(string) error
}

func (o Option) key() string { return strings.ReplaceAll(o.Name, "-", "_") }

// The sources of a value, weakest first.
const (
	fromDefault = iota
	fromFile
	fromVariable
	fromFlag
)

type setting struct {
	Option
	value  string
	source int
	line   int
}

func (s *setting) String() string   { return s.value }
func (s *setting) IsBoolFlag() bool { return s.Kind == Switch }

// Type is what cobra's help calls the value.
func (s *setting) Type() string {
	if s.Kind == Path {
		return "PATH"
	}
	return "VALUE"
}

// Set takes the flag's value.
func (s *setting) Set(value string) error {
	s.offer(value, fromFlag)
	return nil
}

func (s *setting) offer(value string, source int) {
	if source >= s.source {
		s.value, s.source = value, source
	}
}

// Set is the settings of one service.
type Set struct {
	// Check and HealthCheck say that the program was asked to do that, and not to serve.
	Check, HealthCheck bool
	// HealthAddress is where to serve /healthz and /readyz, if anywhere.
	HealthAddress string

	section  string
	file     *setting
	settings []*setting
	// topLevel lists the keys at the top of the file.
	topLevel []string
}

// New adds the options that every service has, and gives all their flags.
func New(flags *flag.FlagSet, section, prefix string, options ...Option) *Set {
	s := &Set{section: section, file: &setting{Option: Option{Name: "config", Kind: Path}}}
	flags.Var(s.file, "config", "the YAML `file` with the settings; variables and flags go over it ($"+FileVariable+")")
	flags.BoolVar(&s.Check, "check", false, "check the settings and the files that they name, and exit")
	flags.BoolVar(&s.HealthCheck, "health-check", false, "ask the running service with these settings whether it is ready, and exit with 0 if it is")
	health := Option{Name: "health-listen", Usage: "HOST:PORT for /healthz and /readyz, in plain HTTP", Parse: HostPort(&s.HealthAddress)}
	for _, o := range append(slices.Clip(options), health) {
		o.Variable = cmp.Or(o.Variable, prefix+strings.ToUpper(o.key()))
		if o.Kind == Secret {
			s.add(flags, Option{Name: o.Name + "-file", Kind: Path, Variable: o.Variable + "_FILE", Usage: "a file with " + o.Usage + ", in place of $" + o.Variable + " itself"})
		}
		s.add(flags, o)
	}
	return s
}

func (s *Set) add(flags *flag.FlagSet, o Option) {
	added := &setting{Option: o, value: o.Default}
	if s.settings = append(s.settings, added); o.Kind != Secret {
		flags.Var(added, o.Name, o.Usage+" ($"+o.Variable+")")
	}
}

func (s *Set) find(name string) *setting {
	if i := slices.IndexFunc(s.settings, func(o *setting) bool { return o.Name == name }); i >= 0 {
		return s.settings[i]
	}
	return nil
}

// Load settles every option, once the flags are parsed. An empty variable counts as unset.
func (s *Set) Load(getenv func(string) string) (err error) {
	if s.file.offer(getenv(FileVariable), fromVariable); s.file.value != "" {
		if s.file.value, err = filepath.Abs(s.file.value); err != nil {
			return err
		}
		if err := s.readFile(); err != nil {
			return err
		}
	}
	var failures []error
	for _, o := range s.settings {
		if value := getenv(o.Variable); value != "" {
			o.offer(value, fromVariable)
		}
		if err := s.settle(o); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", s.Origin(o.Name), err))
		}
	}
	return errors.Join(failures...)
}

func (s *Set) settle(o *setting) (err error) {
	switch {
	case o.Kind == Path && urlOrLogin.MatchString(o.value):
		// Left as it is, it would show in the error that there is no such file.
		o.value, err = "", errors.New("it takes the path of a file; put the URL in a file, and name that here")
	case o.Kind == Secret:
		err = o.readSecret(s.find(o.Name + "-file"))
	case o.Kind != Path || o.value == "" || filepath.IsAbs(o.value):
	case o.source != fromFile:
		o.value, err = filepath.Abs(o.value)
	case strings.HasPrefix(o.value, "~"):
		err = errors.New("a path cannot begin with ~; write it in full")
	default:
		o.value = filepath.Join(filepath.Dir(s.File()), o.value)
	}
	if err != nil || o.Parse == nil {
		return err
	}
	return o.Parse(o.value)
}

func (s *setting) readSecret(file *setting) error {
	switch {
	case file.value == "" || file.source < s.source:
		return nil
	case file.source == s.source:
		return fmt.Errorf("%s is set too; keep one", file.Variable)
	}
	s.source = fromDefault
	text, err := readAtMost(file.value, maxSecretBytes)
	if s.value = strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")); err == nil && s.value == "" {
		return fmt.Errorf("%s is empty", file.value)
	}
	return err
}

func readAtMost(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(text)) > limit {
		return nil, fmt.Errorf("%s is larger than %d KiB; is it the right file?", path, limit>>10)
	}
	return text, err
}

// Origin says where an option's value came from, or else where one can be given.
func (s *Set) Origin(name string) string {
	switch o := s.find(name); {
	case o.Kind == Secret && o.source == fromDefault:
		return s.Origin(name + "-file")
	case o.Kind == Secret:
		return o.Variable
	case o.source == fromFile:
		return fmt.Sprintf("%s:%d: %s", s.File(), o.line, o.key())
	default:
		return fmt.Sprintf("--%s (%s)", o.Name, o.Variable)
	}
}

// Given reports whether an option has a value that is neither empty nor there by default.
func (s *Set) Given(name string) bool {
	o := s.find(name)
	return o.source != fromDefault && o.value != ""
}

// Getenv is the environment in which variables alone would give the same settings.
func (s *Set) Getenv(variable string) string {
	if i := slices.IndexFunc(s.settings, func(o *setting) bool { return o.Variable == variable }); i >= 0 {
		return s.settings[i].value
	}
	return ""
}

// File is the path of the configuration file, or empty.
func (s *Set) File() string { return s.file.value }

// Describes reports whether the file has a section for that service.
func (s *Set) Describes(service string) bool { return slices.Contains(s.topLevel, service) }

// TrailFile is the configuration file if that has any of the audit trail's keys, and otherwise empty.
func (s *Set) TrailFile() string {
	if slices.ContainsFunc(trailKeys, s.Describes) {
		return s.File()
	}
	return ""
}
