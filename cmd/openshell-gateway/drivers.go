package main

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/openshell/openshell/internal/allinone"
)

const localDriver = "local"

// A driver's name becomes part of a program's and of a folder's.
var driverNames = regexp.MustCompile(`^[a-z][a-z0-9-]{0,31}$`)

func driverName(result *string) func(string) error {
	return func(value string) error {
		if *result = value; !driverNames.MatchString(value) {
			return fmt.Errorf("%q cannot be a driver's name; use up to 32 small letters, digits and dashes, starting with a letter", value)
		}
		return nil
	}
}

// driverList notes a plain mention of the local driver in local.
func driverList(result *[]allinone.Driver, local *bool) func(string) error {
	return func(value string) error {
		for entry := range strings.SplitSeq(value, ",") {
			if entry = strings.TrimSpace(entry); entry == "" || entry == localDriver {
				*local = *local || entry == localDriver
				continue
			}
			var driver allinone.Driver
			name, address, dialled := strings.Cut(entry, "=")
			if err := driverName(&driver.Name)(name); err != nil {
				return err
			}
			if dialled && (serviceAddresses(&driver.Address)(address) != nil || driver.Address == "") {
				return fmt.Errorf("%q is not an address; write %s=unix:/path/to/driver.sock or %[2]s=HOST:PORT", address, name)
			}
			*result = append(*result, driver)
		}
		return nil
	}
}
