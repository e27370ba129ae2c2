package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	replyBytes = 1 << 10
	bulkBytes  = 1 << 30

	loadConnections = 16
	loadTime        = 3 * time.Second
)

var measures = [...]struct {
	name, format string
	take         func(context.Context) (float64, error)
}{
	{"New connection and request", "%.2f ms", func(ctx context.Context) (float64, error) { return latency(ctx, 200, true) }},
	{"Request on an open one", "%.2f ms", func(ctx context.Context) (float64, error) { return latency(ctx, 2000, false) }},
	{"Requests/s, 16 connections", "%.0f", requestRate},
	{"Bulk", "%.0f MB/s", bulkRate},
}

// served counts the requests that reached the server.
var served atomic.Int64

// server replies with as many bytes as the path says.
func server() http.Handler {
	block := make([]byte, 64<<10)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		served.Add(1)
		size, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Content-Length", strconv.Itoa(size))
		for ; size > 0; size -= len(block) {
			if _, err := w.Write(block[:min(size, len(block))]); err != nil {
				return
			}
		}
	})
}

// client is an ordinary Go HTTP/1.1 client. It prints one number for each measure.
func client(ctx context.Context) error {
	for _, measure := range measures {
		value, err := measure.take(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", measure.name, err)
		}
		fmt.Println(value)
	}
	return nil
}

func newTransport() *http.Transport {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	return &http.Transport{Proxy: http.ProxyFromEnvironment, Protocols: protocols}
}

func fetch(ctx context.Context, transport *http.Transport, size int64) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("https://%s/%d", host, size), nil)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	got, err := io.Copy(io.Discard, response.Body)
	if err == nil && (response.StatusCode != http.StatusOK || got != size) {
		return fmt.Errorf("got %s and %d bytes, not %d", response.Status, got, size)
	}
	return err
}

func latency(ctx context.Context, count int, reconnect bool) (float64, error) {
	transport := newTransport()
	defer transport.CloseIdleConnections()
	samples := make([]float64, count)
	for i := range samples {
		began := time.Now()
		if err := fetch(ctx, transport, replyBytes); err != nil {
			return 0, err
		}
		samples[i] = milliseconds(time.Since(began))
		if reconnect {
			transport.CloseIdleConnections()
		}
	}
	return median(samples), nil
}

func requestRate(ctx context.Context) (float64, error) {
	var done atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for range loadConnections {
		group.Go(func() error {
			transport := newTransport()
			defer transport.CloseIdleConnections()
			for time.Since(began) < loadTime {
				if err := fetch(ctx, transport, replyBytes); err != nil {
					return err
				}
				done.Add(1)
			}
			return nil
		})
	}
	err := group.Wait()
	return float64(done.Load()) / time.Since(began).Seconds(), err
}

func bulkRate(ctx context.Context) (float64, error) {
	transport := newTransport()
	defer transport.CloseIdleConnections()
	began := time.Now()
	err := fetch(ctx, transport, bulkBytes)
	return bulkBytes / 1e6 / time.Since(began).Seconds(), err
}
