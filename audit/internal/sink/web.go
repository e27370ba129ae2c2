package sink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/openshell/openshell/internal/version"
)

const (
	answerTimeout  = 30 * time.Second
	maxAnswerBytes = 64 << 10
)

// web is what the sinks that speak HTTP share.
type web struct {
	Config
	address *url.URL
	client  *http.Client
}

// newWeb gives a URL without a path the usual one. It goes straight to the sink, through no proxy.
func newWeb(c Config, usualPath string) (*web, error) {
	address, err := c.address("https", "http")
	if err != nil {
		return nil, err
	}
	if strings.Trim(address.Path, "/") == "" {
		address.Path = usualPath
	}
	w := &web{Config: c, address: address, client: &http.Client{
		Transport: &http.Transport{DialContext: (&net.Dialer{Timeout: answerTimeout}).DialContext, DialTLSContext: c.dialTLS, IdleConnTimeout: time.Minute},
		Timeout:   answerTimeout,
		// A redirect could turn the POST into a GET that succeeds, or take the token elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	_, err = w.token()
	return w, err
}

// token is read for each request, so that it can be replaced.
func (w *web) token() (string, error) {
	if w.TokenFile == "" {
		return "", nil
	}
	text, err := os.ReadFile(w.TokenFile)
	if errors.Is(err, os.ErrNotExist) {
		// The path is not quoted: it may be the token itself.
		return "", errors.New("token_file names no file; put the token in one, and give its path")
	} else if err != nil {
		return "", fmt.Errorf("token_file cannot be read: %w", errors.Unwrap(err))
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
	if token == "" || !httpguts.ValidHeaderFieldValue(token) {
		return "", errors.New("token_file must hold the token alone, on one line")
	}
	return token, nil
}

// refusal has only the status, since a body may repeat the token.
type refusal struct {
	status int
	wait   time.Duration
}

func (r refusal) Error() string {
	remedy := ""
	switch {
	case r.status == http.StatusUnauthorized || r.status == http.StatusForbidden:
		remedy = "; check token_file"
	case r.status < http.StatusInternalServerError && r.status != http.StatusTooManyRequests:
		remedy = "; check the sink's entry in audit.yaml, and its own log"
	}
	return fmt.Sprintf("the sink answered %d %s%s", r.status, http.StatusText(r.status), remedy)
}

// RetryAfter returns how long the sink has asked to be left alone.
func RetryAfter(err error) time.Duration {
	refused, _ := errors.AsType[refusal](err)
	return refused.wait
}

func (w *web) post(ctx context.Context, to *url.URL, header http.Header, body []byte) (answer []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.String(), bytes.NewReader(body))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	request.Header = header
	header.Set("User-Agent", "openshell/"+version.Current)
	response, err := w.client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	switch code := response.StatusCode; {
	case code == http.StatusRequestEntityTooLarge:
		return nil, ErrTooLarge
	case code < http.StatusOK || code >= http.StatusMultipleChoices:
		seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
		return nil, refusal{code, time.Duration(seconds) * time.Second}
	}
	return answer, err
}

func (w *web) Close() { w.client.CloseIdleConnections() }
