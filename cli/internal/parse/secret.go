package parse

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/internal/lazyregexp"
)

// plainName is what an error may repeat. Anything else may be a key that was typed in a name's place.
var plainName = lazyregexp.New(`^([A-Z]+(_[A-Z0-9]+)+|[a-z]+(_[a-z]+)*)$`)

func mention(name string) string {
	if plainName.MatchString(name) && len(name) <= 40 {
		return name
	}
	return "of that name"
}

// Secret drops the line ending or spaces that come with a pasted key, or one read from a file.
func Secret(text string) string { return strings.TrimSpace(text) }

// Pairs reads KEY=VALUE. With getenv, a bare KEY takes the value of that variable. No error repeats a value.
func Pairs(pairs []string, getenv func(string) string) (map[string]string, error) {
	values := map[string]string{}
	for _, pair := range pairs {
		key, value, hasValue := strings.Cut(pair, "=")
		switch _, repeated := values[key]; {
		case key == "" || !hasValue && getenv == nil:
			return nil, errors.New("needs KEY=VALUE")
		case repeated:
			return nil, fmt.Errorf("gives the key %s twice; keep one", mention(key))
		case !hasValue:
			if value = getenv(key); Secret(value) == "" {
				return nil, fmt.Errorf("found no variable %s; export it, or write KEY=VALUE", mention(key))
			}
		}
		values[key] = Secret(value)
	}
	return values, nil
}

// Material joins KEY=VALUE pairs with KEY[=VARIABLE] ones.
func Material(pairs, fromEnv []string, getenv func(string) string) (map[string]string, error) {
	for _, entry := range fromEnv {
		key, variable, named := strings.Cut(entry, "=")
		if !named {
			variable = key
		}
		if Secret(getenv(variable)) == "" {
			return nil, fmt.Errorf("--secret-material-env found no variable %s; export it, and write KEY=VARIABLE", mention(variable))
		}
		pairs = append(pairs[:len(pairs):len(pairs)], key+"="+getenv(variable))
	}
	values, err := Pairs(pairs, nil)
	if err != nil {
		return nil, fmt.Errorf("--material %w", err)
	}
	return values, nil
}

// Time reads RFC 3339, or milliseconds since 1970.
func Time(text string) (*timestamppb.Timestamp, error) {
	if ms, err := strconv.ParseInt(text, 10, 64); err == nil && ms >= 0 {
		return timestamppb.New(time.UnixMilli(ms)), nil
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return nil, errors.New("needs a time such as 2027-01-31T18:00:00Z, or milliseconds since 1970")
	}
	return timestamppb.New(t), nil
}

// Expiries reads KEY=TIME.
func Expiries(pairs []string) (map[string]*timestamppb.Timestamp, error) {
	texts, err := Pairs(pairs, nil)
	times := map[string]*timestamppb.Timestamp{}
	for key, text := range texts {
		if times[key], err = Time(text); err != nil {
			break
		}
	}
	return times, err
}
