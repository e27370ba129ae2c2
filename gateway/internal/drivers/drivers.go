// Package drivers finds a gateway's drivers by name.
package drivers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/openshell/openshell/gateway/internal/fault"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

// Driver is one that a gateway knows of. It need not be running.
type Driver struct {
	Name string
	driverv1.DriverServiceClient
	// Found, if it is set, says whether the driver is worth offering just now.
	Found func() bool
}

// Set is fixed for a gateway's life.
type Set struct {
	// BuiltIn is always there, unless it is zero. The others are left alone until a sandbox needs them.
	BuiltIn Driver
	// all begins with the default.
	all []Driver
}

// NewSet takes the first driver for the default, unless another is named.
func NewSet(builtIn Driver, others []Driver, defaultName string) (*Set, error) {
	s := &Set{BuiltIn: builtIn}
	if builtIn.DriverServiceClient != nil {
		others = append([]Driver{builtIn}, others...)
	}
	if len(others) == 0 {
		return nil, errors.New("this gateway has no driver; name one in OPENSHELL_DRIVERS")
	}
	defaultName = cmp.Or(defaultName, others[0].Name)
	for _, driver := range others {
		if _, taken := s.find(driver.Name); taken {
			return nil, fmt.Errorf("two drivers are named %q; give each its own name", driver.Name)
		}
		if driver.Name == defaultName {
			s.all = slices.Insert(s.all, 0, driver)
		} else {
			s.all = append(s.all, driver)
		}
	}
	if s.all[0].Name != defaultName {
		return nil, fmt.Errorf("the default driver %q is not one of %s; add it to OPENSHELL_DRIVERS", defaultName, strings.Join(s.Offered(), ", "))
	}
	return s, nil
}

func (s *Set) find(name string) (Driver, bool) {
	if i := slices.IndexFunc(s.all, func(d Driver) bool { return d.Name == name }); i >= 0 {
		return s.all[i], true
	}
	return Driver{}, false
}

// Offered lists the default, and then the others that look usable.
func (s *Set) Offered() (names []string) {
	for i, driver := range s.all {
		if i == 0 || driver.Found == nil || driver.Found() {
			names = append(names, driver.Name)
		}
	}
	return names
}

// Choose returns the driver that a caller asks for, or the default, and what it can do.
// One that is not offered is asked all the same, since it knows best what it lacks.
func (s *Set) Choose(ctx context.Context, name string) (Driver, *driverv1.Capabilities, error) {
	driver, known := s.find(cmp.Or(name, s.all[0].Name))
	if !known {
		return driver, nil, fault.NoDriver.New("this gateway has no driver %.64q; it offers %s. Add others with OPENSHELL_DRIVERS", name, strings.Join(s.Offered(), ", "))
	}
	capabilities, err := driver.GetCapabilities(ctx, &driverv1.GetCapabilitiesRequest{})
	return driver, capabilities, fault.Passed("DRIVER_REFUSED", err)
}

// Of returns the driver of a stored sandbox. If the gateway no longer has it, its calls say so.
func (s *Set) Of(name string) Driver {
	if driver, known := s.find(cmp.Or(name, s.BuiltIn.Name)); known {
		return driver
	}
	return Driver{Name: name, DriverServiceClient: driverv1.NewDriverServiceClient(absent(name))}
}

type absent string

func (a absent) Invoke(context.Context, string, any, any, ...grpc.CallOption) error {
	return status.Errorf(codes.Unavailable, "this gateway was started without the sandbox's driver, %s; run `openshell gateway stop`, and add it to OPENSHELL_DRIVERS", string(a))
}

func (a absent) NewStream(ctx context.Context, _ *grpc.StreamDesc, method string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, a.Invoke(ctx, method, nil, nil)
}
