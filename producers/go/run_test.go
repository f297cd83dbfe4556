package tallystick

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

// record runs work against a server that accepts everything, and returns what arrived.
func record(t *testing.T, work func(*Run) error) (events []Fields) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		for line := range strings.Lines(string(body)) {
			var event Fields
			if err := json.Unmarshal([]byte(line), &event); err != nil {
				t.Error(err)
			}
			events = append(events, event)
		}
		w.WriteHeader(http.StatusAccepted)
	}))
	defer server.Close()
	defer func() { _ = recover() }()
	_ = Do("job", Options{URL: server.URL, Logger: slog.New(slog.DiscardHandler)}, work)
	return events
}

func column(events []Fields, field string) string {
	var values []string
	for _, event := range events {
		values = append(values, fmt.Sprint(event[field]))
	}
	return strings.Join(values, " ")
}

func TestTheOutcomeFollowsTheWork(t *testing.T) {
	for want, work := range map[string]func(*Run) error{
		"succeeded <nil>":          func(*Run) error { return nil },
		"failed no disk":           func(*Run) error { return errors.New("no disk") },
		"failed panic: no disk":    func(*Run) error { panic("no disk") },
		"aborted context canceled": func(*Run) error { return context.Canceled },
		"failed first":             func(run *Run) error { run.End(errors.New("first")); run.Info(Fields{}); return nil },
	} {
		events := record(t, work)
		if got := column(events[1:], "outcome") + " " + column(events[1:], "error"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

type explosive struct{}

func (explosive) MarshalJSON() ([]byte, error) { panic("bang") }

func TestAnEventThatCannotBeWrittenLeavesAGap(t *testing.T) {
	loop := Fields{}
	loop["a"], loop["b"] = loop, loop
	events := record(t, func(run *Run) error {
		for _, value := range []any{loop, explosive{}, make(chan int), strings.Repeat("x", eventBytes), math.NaN()} {
			run.Info(Fields{"a": value})
		}
		return nil
	})
	if got := column(events, "seq"); got != "1 6 7" {
		t.Errorf("got %s", got)
	}
}

func TestEventsFromManyGoroutinesAreNumberedInOrder(t *testing.T) {
	events := record(t, func(run *Run) error {
		tally := NewTally("sum(a)")
		var workers sync.WaitGroup
		for range 200 {
			workers.Add(1)
			go func() {
				defer workers.Done()
				tally.Add(Fields{"a": 1})
				run.Checkpoint("c", tally, Step{Expect: Any})
			}()
		}
		workers.Wait()
		return nil
	})
	for i, event := range events {
		if event["seq"] != float64(i+1) || len(events) != 202 {
			t.Fatalf("event %d of %d is %v", i+1, len(events), event)
		}
	}
}

func TestAnEmptyAfterIsSentAndANilOneIsNot(t *testing.T) {
	events := record(t, func(run *Run) error {
		run.Checkpoint("c", nil, Step{After: []string{}})
		run.Checkpoint("c", (*Tally)(nil), Step{})
		return nil
	})
	if got := column(events[1:3], "after"); got != "[] <nil>" {
		t.Errorf("got %s", got)
	}
}
