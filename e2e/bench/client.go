package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	replyBytes = 1 << 10
	bulkBytes  = 1 << 30

	loadConnections = 16
	loadTime        = 3 * time.Second

	crowdConnections = 2000
	crowdPatience    = time.Minute

	// keyVariable holds a placeholder where a provider is attached. Elsewhere the client uses the key itself.
	keyVariable = "BENCH_KEY"
)

// client is an ordinary Go HTTP/1.1 client. It takes one measure and prints the figure.
func client(ctx context.Context, name string) error {
	for _, m := range measures {
		if m.name == name {
			value, err := m.take(ctx)
			fmt.Println(value)
			return err
		}
	}
	return fmt.Errorf("no measure is named %q", name)
}

// A fetcher makes one request at a time, on one connection.
type fetcher struct {
	*http.Transport
	authorization []string
	// echo is how each reply must begin.
	echo  string
	start []byte
}

func newFetcher() *fetcher {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	placeholder := os.Getenv(keyVariable)
	f := &fetcher{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, Protocols: protocols},
		authorization: []string{"Bearer " + cmp.Or(placeholder, apiKey)}, echo: apiKey, start: make([]byte, len(apiKey)),
	}
	if placeholder != "" {
		f.echo = strings.Repeat("*", len(apiKey))
	}
	return f
}

func (f *fetcher) fetch(ctx context.Context, size int64, query string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("https://%s/%d%s", host, size, query), nil)
	if err != nil {
		return err
	}
	request.Header["Authorization"] = f.authorization
	response, err := f.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err := io.ReadFull(response.Body, f.start); err != nil || response.StatusCode != http.StatusOK || string(f.start) != f.echo {
		return fmt.Errorf("got %s and %q, not %q", response.Status, f.start, f.echo)
	}
	rest, err := io.Copy(io.Discard, response.Body)
	if got := rest + int64(len(f.start)); err == nil && got != size {
		return fmt.Errorf("got %d bytes, not %d", got, size)
	}
	return err
}

func latency(ctx context.Context, count int, reconnect bool) (float64, error) {
	f := newFetcher()
	defer f.CloseIdleConnections()
	samples := make([]float64, count)
	for i := range samples {
		began := time.Now()
		if err := f.fetch(ctx, replyBytes, ""); err != nil {
			return 0, err
		}
		samples[i] = milliseconds(time.Since(began))
		if reconnect {
			f.CloseIdleConnections()
		}
	}
	return median(samples), nil
}

// together runs a job on each of several connections at once, and returns how long that took.
func together(ctx context.Context, connections int, job func(context.Context, *fetcher) error) (time.Duration, error) {
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for range connections {
		group.Go(func() error {
			f := newFetcher()
			defer f.CloseIdleConnections()
			return job(ctx, f)
		})
	}
	err := group.Wait()
	return time.Since(began), err
}

func requestRate(ctx context.Context) (float64, error) {
	var done atomic.Int64
	end := time.Now().Add(loadTime)
	took, err := together(ctx, loadConnections, func(ctx context.Context, f *fetcher) (err error) {
		for ; err == nil && time.Now().Before(end); done.Add(1) {
			err = f.fetch(ctx, replyBytes, "")
		}
		return err
	})
	return float64(done.Load()) / took.Seconds(), err
}

func bulkRate(ctx context.Context) (float64, error) {
	took, err := together(ctx, 1, func(ctx context.Context, f *fetcher) error { return f.fetch(ctx, bulkBytes, "") })
	return bulkBytes / 1e6 / took.Seconds(), err
}

// crowd fails unless every connection is served, though the server answers none until all have asked.
func crowd(ctx context.Context) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, crowdPatience)
	defer cancel()
	took, err := together(ctx, crowdConnections, func(ctx context.Context, f *fetcher) error {
		return f.fetch(ctx, replyBytes, fmt.Sprint("?crowd=", crowdConnections))
	})
	return took.Seconds(), err
}
