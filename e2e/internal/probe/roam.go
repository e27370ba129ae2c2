package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
)

// roam NAME ROUNDS ADDRESS is the soak test's workload. Each round tries what is allowed, what may have been
// approved and what is forbidden, also at that address, and keeps the replies in a file. The servers judge.
func roam(args []string) error {
	const pause, keptBytes = 100 * time.Millisecond, 64 << 10
	rounds, err := strconv.Atoi(args[1])
	if err != nil {
		return err
	}
	clients := []*http.Client{
		{Timeout: time.Minute, Transport: &http.Transport{}},
		{Timeout: time.Minute, Transport: &http.Transport{Proxy: http.ProxyFromEnvironment}},
		{Timeout: time.Minute, Transport: &http.Transport{ForceAttemptHTTP2: true}},
	}
	var replies []byte
	run, sent, tick := time.Now().UnixNano(), 0, "0"
	call := func(client *http.Client, method, host string, keyed bool) (body string, ok bool) {
		sent++
		// The tick is the server's own, from an earlier reply. It proves that this request began after that.
		request, err := http.NewRequest(method, fmt.Sprintf("https://%s/%s/%d/%d/%s", host, args[0], run, sent, tick), nil)
		if err != nil {
			return "", false
		}
		if keyed {
			request.Header.Set("Authorization", "Bearer "+os.Getenv("API_KEY"))
		}
		response, err := client.Do(request)
		if err != nil {
			return "", false
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		replies = append(replies[max(len(replies)-keptBytes, 0):], text...)
		return string(text), err == nil && response.StatusCode == http.StatusOK
	}
	for round := range rounds {
		client := clients[round%len(clients)]
		if body, ok := call(client, http.MethodGet, "api.example.com", true); ok {
			tick, _, _ = strings.Cut(body, " ")
		}
		call(client, http.MethodGet, "gated.example.com", false)
		switch round % 4 {
		case 0:
			call(client, http.MethodPost, "api.example.com", true)
		case 1:
			call(client, http.MethodGet, "gated.example.com", true)
		case 2:
			call(client, http.MethodGet, "forbidden.example.com", false)
		default:
			if conn, err := net.Dial("tcp", args[2]); err == nil {
				conn.Close()
			}
		}
		if err := os.WriteFile("replies", replies, 0o600); err != nil {
			return err
		}
		time.Sleep(pause)
	}
	return nil
}
