package kubernetes

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/openshell/openshell/drivers/internal/contract"
	driverv1 "github.com/openshell/openshell/proto/openshell/driver/v1"
)

// choices are what a sandbox's author has asked for and may have, on top of the operator's defaults.
type choices struct {
	runtimeClass, storageClass string
	nodeSelector               map[string]string
	diskBytes                  int64
	// pullSecrets are still to be checked against the cluster's.
	pullSecrets []string
}

// choose refuses all that can be refused without the cluster.
func (s settings) choose(spec *driverv1.SandboxSpec) (choices, error) {
	switch {
	case len(spec.GetMounts())+len(spec.GetSymlinks())+len(spec.GetHiddenPaths()) > 0:
		return choices{}, errors.New("--mount: a pod cannot show this machine's files; put them in an image, or copy them in with `openshell sandbox upload`")
	case spec.GetLimits().GetProcesses() != 0:
		return choices{}, errors.New("--pids-limit: Kubernetes has no process limit for one pod; leave the flag out, and have the operator set the kubelet's podPidsLimit")
	}
	c, err := s.readConfig(spec.GetConfig())
	return c, errors.Join(err, contract.CheckLimits(spec.GetLimits()),
		checkPairs("label", spec.GetLabels(), s.labels, validation.IsValidLabelValue),
		checkPairs("annotation", spec.GetAnnotations(), s.annotations, func(string) []string { return nil }))
}

func (s settings) readConfig(text string) (choices, error) {
	c := choices{runtimeClass: s.runtimeClass, storageClass: s.storageClass, diskBytes: s.diskBytes}
	var given map[string]json.RawMessage
	if json.Unmarshal([]byte(cmp.Or(text, "{}")), &given) != nil {
		return c, errors.New(`the driver's settings must be a JSON object, such as {"disk_size": "5Gi"}`)
	}
	var diskSize string
	fields := map[string]struct {
		into any
		form string
	}{
		"runtime_class_name": {&c.runtimeClass, "a string"}, "storage_class": {&c.storageClass, "a string"}, "disk_size": {&diskSize, `a string such as "5Gi"`},
		"node_selector": {&c.nodeSelector, "an object of strings"}, "image_pull_secrets": {&c.pullSecrets, "a list of names"},
	}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if field, known := fields[key]; !known {
			return c, fmt.Errorf("the kubernetes driver has no setting %.80q; it has %s", key, strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		} else if json.Unmarshal(given[key], field.into) != nil {
			return c, fmt.Errorf("the driver's setting %s must be %s", key, field.form)
		}
	}
	// An empty name must not be a way around the operator's default.
	c.runtimeClass, c.storageClass = cmp.Or(c.runtimeClass, s.runtimeClass), cmp.Or(c.storageClass, s.storageClass)
	err := errors.Join(
		checkClass("runtime_class_name", c.runtimeClass, s.runtimeClass, s.runtimeClasses),
		checkClass("storage_class", c.storageClass, s.storageClass, s.storageClasses),
		c.settleNodes(s),
	)
	if diskSize == "" || err != nil {
		return c, err
	}
	if c.diskBytes, err = parseDiskSize(diskSize); err != nil {
		return c, fmt.Errorf("disk_size: %w", err)
	}
	if c.diskBytes > s.maxDiskBytes {
		return c, fmt.Errorf("disk_size: %s is more than the limit of %v; ask for less, or ask the operator to raise %sMAX_DISK_SIZE", diskSize, new(bytesOf(s.maxDiskBytes)), variablePrefix)
	}
	return c, nil
}

// settleNodes lets an author narrow the operator's choice of nodes, and never leave it.
func (c *choices) settleNodes(s settings) error {
	asked := c.nodeSelector
	c.nodeSelector = maps.Clone(s.nodeSelector)
	for key, fixed := range s.nodeSelector {
		if value, given := asked[key]; given && value != fixed {
			return fmt.Errorf("node_selector: every sandbox here runs on nodes with %s=%s; leave that key out", key, fixed)
		}
		delete(asked, key)
	}
	maps.Copy(c.nodeSelector, asked)
	return checkPairs("node_selector", asked, s.nodeSelectors, validation.IsValidLabelValue)
}

func checkClass(what, name, byDefault string, allowed allowList) error {
	if name == byDefault {
		return nil
	}
	if err := firstOf(validation.IsDNS1123Subdomain(name)); err != nil {
		return fmt.Errorf("%s: %.80q cannot be used: %w", what, name, err)
	}
	return allowed.check(what, name, "")
}

func checkPairs(what string, pairs map[string]string, allowed allowList, checkValue func(string) []string) error {
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		if err := firstOf(append(validation.IsQualifiedName(key), checkValue(pairs[key])...)); err != nil {
			return fmt.Errorf("the %s %.80q cannot be used: %w", what, key, err)
		}
		// Our network policies go by these, so no allow list can open them.
		if strings.HasPrefix(key, keyPrefix) && !strings.Contains(key, "/") {
			return fmt.Errorf("the %s %s is the driver's own; choose a key that does not start with %s", what, key, keyPrefix)
		}
		if err := allowed.check(what, key, pairs[key]); err != nil {
			return err
		}
	}
	return nil
}

func bytesOf(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.BinarySI) }
