package main

import (
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
)

// apiKey has the shape of a real one. The server demands it, and repeats it in every reply.
const apiKey = "sk-bench-7Qm2Xv9LpR4tZk8WcY3nHd6JfB1sGa5EuT0oNiVx"

// served counts the requests that reached the server.
var served atomic.Int64

// server replies with as many bytes as the path says. It holds a request with the query crowd=N until N have come.
func server() http.Handler {
	// Zeros would flatter the search for keys.
	const letters = `   "",:-_etaoinshrdlucmfwypvbgkqjxzETAOINSHRDLUCMFWYPVBGKQJXZ0123456789`
	block, random := []byte(apiKey), rand.New(rand.NewPCG(1, 1))
	for len(block) < 64<<10 {
		block = append(block, letters[random.IntN(len(letters))])
	}
	var waiting barrier
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		served.Add(1)
		if r.Header.Get("Authorization") != "Bearer "+apiKey {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if r.URL.RawQuery != "" {
			count, _ := strconv.Atoi(r.URL.Query().Get("crowd"))
			select {
			case <-waiting.join(count):
			case <-r.Context().Done():
				return
			}
		}
		size, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Content-Length", strconv.Itoa(size))
		for ; size > 0; size -= len(block) {
			if _, err := w.Write(block[:min(size, len(block))]); err != nil {
				return
			}
		}
	})
}

type barrier struct {
	mu      sync.Mutex
	arrived int
	full    chan struct{}
}

// join returns a channel that closes when count have joined. The next to join begins a new round.
func (b *barrier) join(count int) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.arrived == 0 {
		b.full = make(chan struct{})
	}
	if b.arrived++; b.arrived >= count {
		close(b.full)
		b.arrived = 0
	}
	return b.full
}
