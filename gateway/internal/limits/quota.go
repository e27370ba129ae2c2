package limits

import (
	"cmp"
	"fmt"
	"math"

	"github.com/openshell/openshell/internal/quantity"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/openshell/openshell/gateway/internal/fault"
	"github.com/openshell/openshell/gateway/internal/store"
	gatewayv1 "github.com/openshell/openshell/proto/openshell/gateway/v1"
)

// Under a quota, a sandbox that names no limit gets these, or the whole quota if that is less.
const (
	defaultCPUMillis   = 1000
	defaultMemoryBytes = 1 << 30
)

const askForMore = "or ask a platform admin for more (`openshell workspace quota set`)"

func (w *Warden) allowance(tx store.Tx, workspace string) (inForce, own *gatewayv1.Allowance, err error) {
	if own, err = tx.Quota(workspace); err != nil {
		return nil, nil, err
	}
	usual := w.config.Tenants
	return &gatewayv1.Allowance{
		Sandboxes: cmp.Or(own.Sandboxes, &usual.Sandboxes), CpuMillis: cmp.Or(own.CpuMillis, &usual.CPUMillis),
		MemoryBytes: cmp.Or(own.MemoryBytes, &usual.MemoryBytes), CallsPerSecond: cmp.Or(own.CallsPerSecond, &usual.CallsPerSecond),
	}, own, nil
}

// Quota returns a workspace's limits and what it uses of them.
func (w *Warden) Quota(tx store.Tx, workspace string) (quota *gatewayv1.Quota, err error) {
	quota = &gatewayv1.Quota{Workspace: "workspaces/" + workspace}
	if quota.Limits, quota.Overrides, err = w.allowance(tx, workspace); err != nil {
		return nil, err
	}
	if quota.Usage, err = running(tx, workspace, ""); err != nil {
		return nil, err
	}
	quota.Usage.Sandboxes, err = tx.CountSandboxes(workspace)
	return quota, err
}

// SetQuota stores the overrides that are set, and drops those that useDefaults names.
func (w *Warden) SetQuota(tx store.Tx, workspace string, overrides *gatewayv1.Allowance, useDefaults []string) error {
	if min(overrides.GetSandboxes(), overrides.GetCpuMillis(), overrides.GetMemoryBytes(), overrides.GetCallsPerSecond()) < 0 {
		return fault.InvalidRequest.New("a quota cannot be negative; use 0 for no limit")
	}
	if cpu, memory := overrides.GetCpuMillis(), overrides.GetMemoryBytes(); cpu > 0 && cpu < quantity.LeastCPUMillis || memory > 0 && memory < quantity.LeastMemoryBytes {
		return fault.InvalidRequest.New("no sandbox fits in that quota; give at least %d millicores and %d bytes, or 0 for no limit", quantity.LeastCPUMillis, quantity.LeastMemoryBytes)
	}
	own, err := tx.Quota(workspace)
	if err != nil {
		return err
	}
	proto.Merge(own, overrides)
	for _, name := range useDefaults {
		field := own.ProtoReflect().Descriptor().Fields().ByName(protoreflect.Name(name))
		if field == nil || overrides.ProtoReflect().Has(field) {
			return fault.InvalidRequest.New("%.40q cannot go back to its default; name sandboxes, cpu_millis, memory_bytes or calls_per_second, and give it no value", name)
		}
		own.ProtoReflect().Clear(field)
	}
	tx.AfterCommit(w.rates.outdate)
	return tx.PutQuota(workspace, own)
}

// running adds up the limits of a workspace's running sandboxes, but for one.
func running(tx store.Tx, workspace, exceptUID string) (*gatewayv1.Usage, error) {
	used := &gatewayv1.Usage{}
	add := func(sum, without *int64, limit int64) {
		if *sum += min(limit, math.MaxInt64-*sum); limit == 0 {
			*without++
		}
	}
	return used, tx.LiveSandboxes(workspace, func(sandbox *store.Sandbox) {
		if limits := sandbox.Resource.GetSpec().GetLimits(); sandbox.UID() != exceptUID {
			add(&used.CpuMillis, &used.WithoutCpuLimit, limits.GetCpuMillis())
			add(&used.MemoryBytes, &used.WithoutMemoryLimit, limits.GetMemoryBytes())
		}
	})
}

func (w *Warden) fillLimits(tx store.Tx, sandbox *store.Sandbox) error {
	quota, _, err := w.allowance(tx, sandbox.Workspace)
	if err != nil || quota.GetCpuMillis() == 0 && quota.GetMemoryBytes() == 0 {
		return err
	}
	spec := sandbox.Resource.GetSpec()
	spec.Limits = cmp.Or(spec.GetLimits(), &gatewayv1.Limits{})
	spec.Limits.CpuMillis = cmp.Or(spec.GetLimits().GetCpuMillis(), min(defaultCPUMillis, quota.GetCpuMillis()))
	spec.Limits.MemoryBytes = cmp.Or(spec.GetLimits().GetMemoryBytes(), min(defaultMemoryBytes, quota.GetMemoryBytes()))
	return nil
}

func (w *Warden) checkRoom(tx store.Tx, sandbox *store.Sandbox) error {
	workspace := sandbox.Workspace
	quota, _, err := w.allowance(tx, workspace)
	if err != nil {
		return err
	}
	if most := quota.GetSandboxes(); most > 0 && isNew(sandbox) {
		if count, err := tx.CountSandboxes(workspace); err != nil {
			return err
		} else if count >= most {
			return fault.QuotaExceeded.New("workspace %q may have %d sandbox(es) and has %d, stopped ones included; delete one, %s", workspace, most, count, askForMore)
		}
	}
	if quota.GetCpuMillis() == 0 && quota.GetMemoryBytes() == 0 {
		return nil
	}
	used, err := running(tx, workspace, sandbox.UID())
	if err != nil {
		return err
	}
	wanted := sandbox.Resource.GetSpec().GetLimits()
	for _, r := range []struct {
		name, flag         string
		wanted, used, most int64
		show               func(int64) string
	}{
		{"CPU", "--cpu", wanted.GetCpuMillis(), used.GetCpuMillis(), quota.GetCpuMillis(), showCPU},
		{"memory", "--memory", wanted.GetMemoryBytes(), used.GetMemoryBytes(), quota.GetMemoryBytes(), showMemory},
	} {
		switch {
		case r.most == 0:
		case r.wanted == 0:
			return fault.QuotaExceeded.New("workspace %q now has a quota of %s, and sandbox %q has no such limit; create it anew with %s", workspace, r.name, sandbox.Name, r.flag)
		case r.wanted > r.most-r.used:
			return fault.QuotaExceeded.New("workspace %q may use %s of %s, its running sandboxes hold %s, and this one needs %s; stop one, create it with a lower %s, %s",
				workspace, r.show(r.most), r.name, r.show(r.used), r.show(r.wanted), r.flag, askForMore)
		}
	}
	return nil
}

func showCPU(millis int64) string { return fmt.Sprintf("%g core(s)", float64(millis)/1000) }

func showMemory(bytes int64) string { return fmt.Sprintf("%.0f MiB", float64(bytes)/(1<<20)) }
