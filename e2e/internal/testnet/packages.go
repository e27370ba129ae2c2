package testnet

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"net/http"
)

// PackageIndex is a Python package index at /simple with one package, demo.
func PackageIndex() http.Handler {
	const wheel = "demo-1.0-py3-none-any.whl"
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	for _, file := range [][2]string{
		{"demo.py", "GREETING = 'hello from demo'\n"},
		{"demo-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n"},
		{"demo-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"},
		{"demo-1.0.dist-info/RECORD", "demo.py,,\n"},
	} {
		entry, _ := writer.Create(file[0]) // writing to memory cannot fail
		_, _ = io.WriteString(entry, file[1])
	}
	writer.Close()

	mux := http.NewServeMux()
	mux.HandleFunc("GET /simple/demo/", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprintf(w, `<!DOCTYPE html><a href="/files/%s">%[1]s</a>`, wheel)
	})
	mux.HandleFunc("GET /files/"+wheel, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive.Bytes()) })
	return mux
}
