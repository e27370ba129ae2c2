// Command flood holds many echo connections at once while signals rain on it: flood ADDRESS COUNT.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"
)

func main() {
	count, _ := strconv.Atoi(os.Args[2])
	go func() {
		for range time.Tick(time.Millisecond) {
			_ = syscall.Kill(0, syscall.SIGURG)
		}
	}()
	var open, done sync.WaitGroup
	open.Add(count)
	for i := range count {
		done.Go(func() {
			conn, err := net.Dial("tcp", os.Args[1])
			if err != nil {
				log.Fatal(err)
			}
			open.Done()
			open.Wait()
			fmt.Fprint(conn, i)
			_ = conn.(*net.TCPConn).CloseWrite()
			if echo, err := io.ReadAll(conn); err != nil || string(echo) != strconv.Itoa(i) {
				log.Fatalf("connection %d got %q, %v", i, echo, err)
			}
		})
	}
	done.Wait()
}
