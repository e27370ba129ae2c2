package process

// A ring keeps the latest output of both streams, addressed by offset from the first byte ever.
type ring struct {
	capacity int
	// data and isStderr grow together until they reach the capacity, and then wrap.
	data     []byte
	isStderr []bool
	end      uint64
}

func (r *ring) start() uint64 { return r.end - uint64(len(r.data)) }

func (r *ring) write(p []byte, stderr bool) {
	for len(p) > 0 {
		at := int(r.end % uint64(r.capacity))
		n := min(len(p), r.capacity-at)
		if missing := at + n - len(r.data); missing > 0 {
			r.data = append(r.data, make([]byte, missing)...)
			r.isStderr = append(r.isStderr, make([]bool, missing)...)
		}
		copy(r.data[at:], p[:n])
		for i := range r.isStderr[at : at+n] {
			r.isStderr[at+i] = stderr
		}
		r.end += uint64(n)
		p = p[n:]
	}
}

// read copies up to limit bytes of one stream from an offset between start and end.
func (r *ring) read(offset uint64, limit int) (p []byte, stderr bool) {
	at := int(offset % uint64(r.capacity))
	tags := r.isStderr[at : at+min(limit, int(r.end-offset), r.capacity-at)]
	n := 1
	for n < len(tags) && tags[n] == tags[0] {
		n++
	}
	return append([]byte(nil), r.data[at:at+n]...), tags[0]
}
