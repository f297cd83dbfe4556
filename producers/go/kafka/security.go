package kafka

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"github.com/youmark/pkcs8"
)

// settings looks up a TALLYSTICK_KAFKA_ variable by the rest of its name.
type settings func(name string) string

func security(getenv func(string) string) (options []kgo.Opt, err error) {
	given := settings(func(name string) string { return getenv("TALLYSTICK_KAFKA_" + name) })
	protocol, err := given.protocol()
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(protocol, "SASL") {
		mechanism, err := given.sasl()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(mechanism))
	}
	if strings.HasSuffix(protocol, "SSL") {
		config, err := given.tls()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	return options, nil
}

func (given settings) any(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return given(name) != "" })
}

func (given settings) choice(name, fallback string) string {
	return cmp.Or(strings.ToUpper(strings.TrimSpace(given(name))), fallback)
}

func (given settings) protocol() (string, error) {
	signsIn := given.any("SASL_MECHANISM", "SASL_USERNAME", "SASL_PASSWORD", "SASL_PASSWORD_FILE")
	encrypts := given.any("SSL_CAFILE", "SSL_CERTFILE", "SSL_KEYFILE", "SSL_KEY_PASSWORD")
	implied := "PLAINTEXT"
	if signsIn { // A password travels in the clear only when someone asks for that by name.
		implied = "SASL_SSL"
	} else if encrypts {
		implied = "SSL"
	}
	protocol := given.choice("SECURITY_PROTOCOL", implied)
	if !slices.Contains([]string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}, protocol) {
		return "", errors.New("TALLYSTICK_KAFKA_SECURITY_PROTOCOL is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
	}
	if signsIn && !strings.HasPrefix(protocol, "SASL") || encrypts && !strings.HasSuffix(protocol, "SSL") {
		return "", fmt.Errorf("TALLYSTICK_KAFKA_SECURITY_PROTOCOL=%s would ignore a SASL or SSL setting", protocol)
	}
	return protocol, nil
}

func (given settings) sasl() (sasl.Mechanism, error) {
	user, password := given("SASL_USERNAME"), given("SASL_PASSWORD")
	if file := given("SASL_PASSWORD_FILE"); file != "" {
		if password != "" {
			return nil, errors.New("set TALLYSTICK_KAFKA_SASL_PASSWORD or _SASL_PASSWORD_FILE, not both")
		}
		content, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("TALLYSTICK_KAFKA_SASL_PASSWORD_FILE: %w", err)
		}
		password = strings.TrimRight(strings.TrimPrefix(string(content), "\ufeff"), "\r\n")
	}
	if user == "" || password == "" {
		return nil, errors.New("SASL needs TALLYSTICK_KAFKA_SASL_USERNAME and _SASL_PASSWORD (or _SASL_PASSWORD_FILE)")
	}
	switch given.choice("SASL_MECHANISM", "PLAIN") {
	case "PLAIN":
		return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
	case "SCRAM-SHA-256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism(), nil
	case "SCRAM-SHA-512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism(), nil
	}
	return nil, errors.New("TALLYSTICK_KAFKA_SASL_MECHANISM is PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
}

func (given settings) tls() (*tls.Config, error) {
	config := &tls.Config{}
	if file := given("SSL_CAFILE"); file != "" {
		config.RootCAs = x509.NewCertPool()
		if content, err := os.ReadFile(file); err != nil || !config.RootCAs.AppendCertsFromPEM(content) {
			return nil, errors.New("TALLYSTICK_KAFKA_SSL_CAFILE is not a readable file of PEM certificates")
		}
	}
	if given.any("SSL_CERTFILE", "SSL_KEYFILE") {
		certificate, err := given.certificate()
		if err != nil {
			return nil, fmt.Errorf("TALLYSTICK_KAFKA_SSL_CERTFILE, _SSL_KEYFILE and _SSL_KEY_PASSWORD: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

func (given settings) certificate() (tls.Certificate, error) {
	chain, chainErr := os.ReadFile(given("SSL_CERTFILE"))
	key, keyErr := os.ReadFile(cmp.Or(given("SSL_KEYFILE"), given("SSL_CERTFILE")))
	if err := cmp.Or(chainErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	key, err := decrypted(key, given("SSL_KEY_PASSWORD"))
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(chain, key)
}

// decrypted is needed because crypto/tls reads no key that has a password.
func decrypted(file []byte, password string) ([]byte, error) {
	for block, rest := pem.Decode(file); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "ENCRYPTED PRIVATE KEY" {
			continue
		}
		key, err := pkcs8.ParsePKCS8PrivateKey(block.Bytes, []byte(password))
		if err != nil {
			return nil, err
		}
		content, err := x509.MarshalPKCS8PrivateKey(key)
		return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: content}), err
	}
	return file, nil
}
