package tallystick

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
)

// Without its place in the batch, a warning that repeats is logged once.
var placeInBatch = regexp.MustCompile(`^index \d+: `)

type httpTransport struct {
	endpoint, token string
	client          *http.Client
	warn            *warnings
}

func newHTTPTransport(server *url.URL, token string, warn *warnings) *httpTransport {
	// A followed redirect turns the POST into a GET, and the events would vanish behind its 200.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &httpTransport{server.JoinPath("api/v1/events").String(), token, &http.Client{CheckRedirect: stay}, warn}
}

func (t *httpTransport) Send(ctx context.Context, _ string, events [][]byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, t.endpoint, bytes.NewReader(jsonLines(events)))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-ndjson")
	if t.token != "" {
		request.Header.Set("Authorization", "Bearer "+t.token)
	}
	response, err := t.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return t.judge(response)
}

func (t *httpTransport) judge(response *http.Response) error {
	var receipt struct {
		Rejected []struct{ Reason string }
		Warnings []string
	}
	_ = json.NewDecoder(io.LimitReader(response.Body, 4<<20)).Decode(&receipt) // A proxy's reply need not be JSON.
	for _, rejected := range receipt.Rejected {
		t.warn.once("the ledger rejected an event: " + rejected.Reason)
	}
	for _, warning := range receipt.Warnings {
		t.warn.once(placeInBatch.ReplaceAllString(warning, ""))
	}
	switch status := response.StatusCode; {
	case status == http.StatusAccepted, status == http.StatusBadRequest && len(receipt.Rejected) > 0:
		return nil
	case status == http.StatusRequestEntityTooLarge:
		return fmt.Errorf("%w: HTTP 413; let a proxy pass requests of 2 MiB", ErrRefused)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fmt.Errorf("HTTP %d; check TALLYSTICK_TOKEN", status)
	default:
		return fmt.Errorf("HTTP %d, where a ledger answers 202", status)
	}
}

func (t *httpTransport) Close() {}

func jsonLines(events [][]byte) []byte {
	return append(bytes.Join(events, []byte("\n")), '\n')
}
