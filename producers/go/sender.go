package tallystick

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

const (
	queueBytes     = 16 << 20
	batchBytes     = 256 << 10
	attemptTimeout = 10 * time.Second
	firstPause     = 100 * time.Millisecond
	longestPause   = 5 * time.Second
)

// sender delivers a run's events in order from one goroutine. Heartbeats share it, so none can follow the end.
type sender struct {
	run       string
	transport Transport
	warn      *warnings
	wake      chan struct{}
	closing   chan struct{}
	done      chan struct{}
	giveUp    context.CancelFunc

	mu    sync.Mutex
	queue [][]byte // An event stays here until it is acknowledged or refused.
	bytes int
}

func startSender(run string, transport Transport, warn *warnings, every time.Duration, heartbeat func() []byte) *sender {
	ctx, cancel := context.WithCancel(context.Background())
	s := &sender{
		run: run, transport: transport, warn: warn, giveUp: cancel,
		wake: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{}),
	}
	go s.loop(ctx, every, heartbeat)
	return s
}

func (s *sender) add(line []byte, last bool) {
	s.mu.Lock()
	fits := last || s.bytes+len(line) <= queueBytes
	if fits {
		s.queue = append(s.queue, line)
		s.bytes += len(line)
	}
	s.mu.Unlock()
	if !fits {
		s.warn.once("16 MiB of events are waiting, so newer ones are dropped; the ledger will show the gap")
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *sender) close(timeout time.Duration) {
	close(s.closing)
	select {
	case <-s.done:
	case <-time.After(timeout):
	}
	s.giveUp()
	s.mu.Lock()
	left := slices.Clone(s.queue)
	s.mu.Unlock()
	if len(left) > 0 {
		s.warn.always(fmt.Sprintf("%d events were not delivered; %s", len(left), setAside(s.run, left)))
	}
}

func (s *sender) loop(ctx context.Context, every time.Duration, heartbeat func() []byte) {
	defer close(s.done)
	if s.transport == nil {
		return
	}
	defer s.transport.Close()
	for {
		select {
		case <-s.wake:
			s.drain(ctx, s.closing)
		case <-time.After(every):
			s.attempt(ctx, [][]byte{heartbeat()})
		case <-s.closing:
			s.drain(ctx, nil)
			return
		}
	}
}

// drain returns when the queue is empty, or early on interrupt, so that the end does not sit out a long pause.
func (s *sender) drain(ctx context.Context, interrupt <-chan struct{}) {
	pause := firstPause
	for batch := s.peek(); len(batch) > 0; batch = s.peek() {
		if s.attempt(ctx, batch) {
			s.remove(batch)
			pause = firstPause
			continue
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
			pause = min(2*pause, longestPause)
		case <-interrupt:
			return
		case <-ctx.Done():
			return
		}
	}
}

// attempt reports whether the batch is settled. After any other outcome the same bytes go again, and count once.
func (s *sender) attempt(ctx context.Context, batch [][]byte) bool {
	attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	err := s.transport.Send(attempt, s.run, batch)
	if errors.Is(err, ErrRefused) {
		s.warn.once(err.Error())
		return true
	}
	if err != nil && ctx.Err() == nil {
		s.warn.once("cannot deliver events, and will keep trying: " + err.Error())
	}
	return err == nil
}

func (s *sender) peek() [][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	size := 0
	for i, line := range s.queue {
		if size += len(line); size > batchBytes && i > 0 {
			return slices.Clone(s.queue[:i])
		}
	}
	return slices.Clone(s.queue)
}

func (s *sender) remove(batch [][]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, line := range batch {
		s.bytes -= len(line)
	}
	clear(s.queue[:len(batch)])
	s.queue = s.queue[len(batch):]
}
