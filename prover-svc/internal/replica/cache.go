package replica

import (
	"container/list"
	"crypto/sha256"

	"google.golang.org/protobuf/proto"
)

// entryOverhead is a generous guess at what an entry costs beyond its report.
const entryOverhead = 256

// digest names a question by its content.
type digest [sha256.Size]byte

func digestOf(request proto.Message) (digest, error) {
	// The two kinds of request can have the same encoding.
	kind := []byte(proto.MessageName(request) + "\x00")
	content, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(kind, request)
	return sha256.Sum256(content), err
}

// cache keeps the reports that were used last. They are encoded, so that their size is known. It needs a lock.
type cache struct {
	capacity, used int64
	entries        map[digest]*list.Element
	byUse          list.List // of entry, the latest first
}

type entry struct {
	key    digest
	report []byte
}

func (e entry) size() int64 { return int64(len(e.report)) + entryOverhead }

func (c *cache) get(key digest) ([]byte, bool) {
	element, ok := c.entries[key]
	if !ok {
		return nil, false
	}
	c.byUse.MoveToFront(element)
	return element.Value.(entry).report, true
}

func (c *cache) put(key digest, report []byte) {
	added := entry{key, report}
	if _, known := c.entries[key]; known || added.size() > c.capacity {
		return
	}
	c.entries[key] = c.byUse.PushFront(added)
	for c.used += added.size(); c.used > c.capacity; {
		oldest := c.byUse.Remove(c.byUse.Back()).(entry)
		delete(c.entries, oldest.key)
		c.used -= oldest.size()
	}
}
