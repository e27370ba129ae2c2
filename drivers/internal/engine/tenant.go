package engine

import (
	"context"
	"os"

	"github.com/openshell/openshell/drivers/internal/image/cache"
)

const (
	// pullsDir holds tenants' images on their way to the engine.
	pullsDir = "pulling"
	maxPulls = 4
)

// fetchFor pulls a tenant's image itself, and so never gives the engine a name that the tenant chose.
func (d *Driver) fetchFor(ctx context.Context, c *connection, tenant *cache.Tenant, source string, refresh bool, progress report) (string, error) {
	key, err := tenant.Key(source)
	if err != nil {
		return "", err
	}
	tag := "localhost/openshell-tenant-" + key + ":latest"
	if id, err := c.imageID(ctx, tag); err != nil || id != "" && !refresh {
		return id, err
	}
	select {
	case d.pulling <- struct{}{}:
		defer func() { <-d.pulling }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if id, err := c.imageID(ctx, tag); err != nil || id != "" && !refresh {
		return id, err
	}
	pulls := d.path(pullsDir)
	// A driver that was killed may have left some.
	d.tidyPulls.Do(func() { os.RemoveAll(pulls) })
	if err := os.MkdirAll(pulls, 0o700); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(pulls, "")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	path, err := tenant.Save(ctx, source, dir, progress)
	if err != nil {
		return "", err
	}
	return c.load(ctx, tag, path, dir, progress)
}
