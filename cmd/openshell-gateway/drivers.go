package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/openshell/openshell/services/allinone"
)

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

func driverList(result *[]allinone.Driver) func(string) error {
	return func(value string) error {
		for entry := range strings.SplitSeq(value, ",") {
			// The local driver is always there.
			if entry = strings.TrimSpace(entry); entry == "" || entry == "local" {
				continue
			}
			var driver allinone.Driver
			name, address, dialled := strings.Cut(entry, "=")
			if err := driverName(&driver.Name)(name); err != nil {
				return err
			}
			if dialled && (serviceAddress(&driver.Address)(address) != nil || driver.Address == "") {
				return fmt.Errorf("%q is not an address; write %s=unix:/path/to/driver.sock or %[2]s=HOST:PORT", address, name)
			}
			*result = append(*result, driver)
		}
		return nil
	}
}

func (a *arguments) secureDrivers() error {
	for i, driver := range a.drivers {
		if driver.Address == "" || strings.HasPrefix(driver.Address, "unix:") {
			continue
		}
		if !a.driverTLS.Complete() {
			return errors.New("a driver on TCP needs mutual TLS; set OPENSHELL_DRIVER_TLS_CERT, OPENSHELL_DRIVER_TLS_KEY and OPENSHELL_DRIVER_TLS_CA")
		}
		a.drivers[i].TLS = a.driverTLS
	}
	return nil
}
