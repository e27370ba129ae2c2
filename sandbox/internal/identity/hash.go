package identity

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// maxCached is far more programs than one sandbox connects with.
	maxCached = 1024
	// maxExecutable keeps a sparse giant from occupying a core for hours.
	maxExecutable = 4 << 30
)

// A version is one file with one content, as far as its metadata can tell.
type version struct {
	device, inode     uint64
	size              int64
	modified, changed unix.Timespec
}

type digest struct {
	once sync.Once
	sum  []byte
	err  error
	// watch is zero for a file that the workload cannot write.
	watch int
}

// hashCache hashes each version once. Only callers of the same file wait for that.
type hashCache struct {
	mu      sync.Mutex
	digests map[version]*digest
	writes  writeWatcher
}

func (c *hashCache) sum(file *os.File) ([]byte, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return nil, err
	}
	if stat.Size > maxExecutable {
		return nil, fmt.Errorf("it is larger than %d GiB", maxExecutable>>30)
	}
	v := version{stat.Dev, stat.Ino, stat.Size, stat.Mtim, stat.Ctim}
	d := c.entry(v, file, int(stat.Uid) == os.Getuid() || stat.Mode&(unix.S_IWGRP|unix.S_IWOTH) != 0)
	d.once.Do(func() {
		hash := sha256.New()
		if _, d.err = io.Copy(hash, io.NewSectionReader(file, 0, v.size)); d.err == nil {
			d.sum = hash.Sum(nil)
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.forget(v)
	})
	return d.sum, d.err
}

func (c *hashCache) entry(v version, file *os.File, writable bool) *digest {
	c.mu.Lock()
	defer c.mu.Unlock()
	if written := c.writes.drain(); written != nil {
		for old, d := range c.digests {
			if d.watch != 0 && written(d.watch) {
				c.forget(old)
			}
		}
	}
	if d := c.digests[v]; d != nil {
		return d
	}
	for old := range c.digests {
		// An older version would share this one's watch.
		if len(c.digests) >= maxCached || old.device == v.device && old.inode == v.inode {
			c.forget(old)
		}
	}
	d := &digest{}
	if writable {
		if d.watch = c.writes.add(file); d.watch == 0 {
			return d // A change would go unnoticed, so the result is not kept.
		}
	}
	if c.digests == nil {
		c.digests = map[version]*digest{}
	}
	c.digests[v] = d
	return d
}

func (c *hashCache) forget(v version) {
	if d := c.digests[v]; d != nil && d.watch != 0 {
		c.writes.remove(d.watch)
	}
	delete(c.digests, v)
}
