// Package driverconfig reads what --driver-config-json takes: a JSON object that has, under
// a driver's name, an object of that driver's settings.
package driverconfig

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/openshell/openshell/internal/lazyregexp"
)

// MaxBytes bounds the whole text.
const MaxBytes = 16 << 10

const form = `write an object with a part for each driver, such as {"kubernetes": {"disk_size": "10Gi"}}`

var driverName = lazyregexp.New(`^[a-z0-9][a-z0-9-]{0,62}$`)

// Parse returns each driver's part, as JSON. An empty text has none.
func Parse(text string) (map[string]string, error) {
	if text == "" {
		return nil, nil
	}
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("%d bytes are too many; use at most %d", len(text), MaxBytes)
	}
	if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("it is not JSON (%w); %s", err, form)
	}
	// Decoding into a map would let the later of two parts for one driver win in silence.
	decoder, parts := json.NewDecoder(strings.NewReader(text)), map[string]string{}
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return nil, errors.New("it is not an object; " + form)
	}
	for decoder.More() {
		key, err := decoder.Token()
		var part json.RawMessage
		if err := errors.Join(err, decoder.Decode(&part)); err != nil {
			return nil, err
		}
		switch name, _ := key.(string); {
		case !driverName.MatchString(name) || part[0] != '{':
			return nil, fmt.Errorf("%.64q is not a driver's name with an object; %s", name, form)
		case parts[name] != "":
			return nil, fmt.Errorf("%s has two parts; join them", name)
		default:
			parts[name] = string(part)
		}
	}
	return parts, nil
}

// For returns one driver's part of a text that [Parse] accepts, or "".
func For(driver, text string) string {
	parts, _ := Parse(text)
	return parts[driver]
}
