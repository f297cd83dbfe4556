package tallystick

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"os"
	"regexp"
	"strings"
)

// A Transport carries events to a ledger. One goroutine uses it.
type Transport interface {
	// Send returns nil once every event is durable, and returns soon after ctx is done.
	// The same events are sent again after any error but ErrRefused.
	Send(ctx context.Context, run string, events [][]byte) error
	Close()
}

// ErrRefused marks a failure that sending again cannot mend.
var ErrRefused = errors.New("events were refused")

var openKafka = func([]string) (Transport, error) {
	return nil, errors.New(`a kafka:// URL needs import _ "tallystick/kafka"`)
}

// RegisterKafka is called by package tallystick/kafka when it is imported.
func RegisterKafka(open func(brokers []string) (Transport, error)) { openKafka = open }

// Taken as a folder, each of these would swallow the events where nobody looks.
var looksLikeURL = regexp.MustCompile(`://|^(?i:https?|kafka)(:|//)|^([\w.-]+|\[.+\]):\d{2,5}/?$`)

// openTransport returns nil if the settings are unusable. The events are then set aside at the end.
func openTransport(options Options, warn *warnings) Transport {
	address := cmp.Or(strings.TrimSpace(options.URL), strings.TrimSpace(os.Getenv("TALLYSTICK_URL")), "~/.tallystick")
	transport, err := transportFor(address, strings.TrimSpace(cmp.Or(options.Token, os.Getenv("TALLYSTICK_TOKEN"))), warn)
	if err != nil {
		warn.once("nothing can be sent: " + err.Error())
		return nil
	}
	return transport
}

// transportFor never repeats the URL in an error, since it may hold a secret.
func transportFor(address, token string, warn *warnings) (Transport, error) {
	if !looksLikeURL.MatchString(address) {
		return openFolder(address, warn)
	}
	scheme, rest, _ := strings.Cut(address, "://")
	if host, _, _ := strings.Cut(rest, "/"); strings.Contains(host, "@") {
		return nil, errors.New("the ledger's URL holds a user name or password; use TALLYSTICK_TOKEN or the SASL settings")
	}
	parsed, err := url.Parse(address)
	switch scheme = strings.ToLower(scheme); {
	case scheme == "kafka" && rest != "":
		return openKafka(strings.Split(strings.NewReplacer("kafka://", "", " ", "", "/", "").Replace(rest), ","))
	case err == nil && (scheme == "http" || scheme == "https") && parsed.Host != "":
		return newHTTPTransport(parsed, token, warn), nil
	case err == nil && scheme == "file" && strings.HasPrefix(rest, "/"):
		return openFolder(parsed.Path, warn)
	}
	return nil, errors.New("the ledger's URL is malformed; use a folder, http(s)://HOST:PORT or kafka://HOST:PORT")
}
