// Package kafka lets a run send to a kafka:// URL. Import it for its effect:
//
//	import _ "tallystick/kafka"
package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"tallystick"
)

func init() { tallystick.RegisterKafka(open) }

type transport struct {
	options []kgo.Opt
	client  *kgo.Client
}

func open(brokers []string) (tallystick.Transport, error) {
	options, err := security(os.Getenv)
	if err != nil {
		return nil, err
	}
	options = append(options,
		kgo.SeedBrokers(brokers...),
		kgo.DefaultProduceTopic(cmp.Or(os.Getenv("TALLYSTICK_PREFIX"), "tallystick")+".events"),
		kgo.RequiredAcks(kgo.AllISRAcks()), // With less, a leader's death loses what was acknowledged.
		kgo.ProducerBatchMaxBytes(2<<20),   // The default is just under the largest event.
		kgo.RecordRetries(2),               // Fail with the cause; the sender tries again.
		kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.GzipCompression()), // Every client can read it, unlike the default.
	)
	if err := kgo.ValidateOpts(options...); err != nil {
		return nil, err
	}
	return &transport{options: options}, nil
}

func (t *transport) Send(ctx context.Context, run string, events [][]byte) (err error) {
	if t.client == nil {
		if t.client, err = kgo.NewClient(t.options...); err != nil {
			return err
		}
		// Produce retries a refused sign-in until the deadline, and then names only the deadline.
		err = t.client.Ping(ctx)
	}
	if err == nil {
		err = t.produce(ctx, run, events)
	}
	if err != nil {
		t.Close() // A client that kept its records could deliver them after the end.
	}
	if errors.Is(err, kerr.MessageTooLarge) {
		return fmt.Errorf("%w: %w", tallystick.ErrRefused, err)
	}
	return err
}

// produce does not use ProduceSync, which outlives its context while an idempotent write is in doubt.
func (t *transport) produce(ctx context.Context, run string, events [][]byte) error {
	results := make(chan error, len(events))
	for _, event := range events {
		t.client.Produce(ctx, &kgo.Record{Key: []byte(run), Value: event}, func(_ *kgo.Record, err error) { results <- err })
	}
	for range events {
		select {
		case err := <-results:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (t *transport) Close() {
	if t.client != nil {
		t.client.Close()
		t.client = nil
	}
}
