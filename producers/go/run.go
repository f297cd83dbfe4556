// Package tallystick sends a job's row counts and control totals to a Tallystick ledger.
//
// Nothing here panics, returns an error of its own or waits without a deadline. A problem is logged,
// and an event that is lost leaves a gap in the run's sequence numbers, which the ledger reports.
package tallystick

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"strings"
	"sync"
	"time"
)

// Options describes a run and where it is sent. The zero value takes its settings from the environment.
type Options struct {
	URL    string // Default: TALLYSTICK_URL.
	Token  string // A bearer token. Default: TALLYSTICK_TOKEN.
	Parent string // Default: TALLYSTICK_RUN.

	Partition any    // Text, or a map of keys and values.
	Code      string // Any text that changes with the code.
	Params    Fields

	OverdueAfter time.Duration // Default: a minute. A heartbeat goes four times as often.
	LostAfter    time.Duration // Default: an hour.
	EndTimeout   time.Duration // The longest that End waits for delivery. Default: ten seconds.

	// EndOnSignal ends the run as aborted on SIGINT or SIGTERM, then lets the signal stop the process.
	// Leave it off if the program handles these itself: Go gives a library no way to tell.
	EndOnSignal bool

	Logger *slog.Logger // Default: slog.Default().
}

// Fields is a JSON object.
type Fields = map[string]any

// A Run is one attempt at a job. It is safe for concurrent use.
type Run struct {
	id, job, emitter string
	warn             warnings
	sender           *sender
	endTimeout       time.Duration
	stopWatching     func()
	end              sync.Once

	mu    sync.Mutex // Held from numbering an event to queueing it, so that the end is last.
	seq   int
	ended bool
}

const errorCharacters = 4000

// Do runs work as one run, and ends that run however work ends. It returns work's error, and lets a panic continue.
func Do(job string, options Options, work func(*Run) error) (err error) {
	run := Start(job, options)
	outcome := fmt.Errorf("the goroutine exited: %w", context.Canceled)
	defer func() {
		if cause := recover(); cause != nil {
			run.End(fmt.Errorf("panic: %v", cause))
			panic(cause)
		}
		run.End(outcome)
	}()
	outcome = work(run)
	return outcome
}

// Start begins a run, which the caller must End.
func Start(job string, options Options) *Run {
	overdueAfter := positiveOr(options.OverdueAfter, time.Minute)
	r := &Run{
		id:         time.Now().UTC().Format("20060102T150405-") + randomName(),
		job:        job,
		emitter:    "go-" + randomName(),
		warn:       warnings{logger: cmp.Or(options.Logger, slog.Default())},
		endTimeout: positiveOr(options.EndTimeout, 10*time.Second),
	}
	r.sender = startSender(r.id, openTransport(options, &r.warn), &r.warn, overdueAfter/4, r.heartbeat)
	r.Emit(given(Fields{
		"type":          "start",
		"parent":        cmp.Or(options.Parent, os.Getenv("TALLYSTICK_RUN")),
		"partition":     options.Partition,
		"code":          options.Code,
		"params":        options.Params,
		"overdue_after": overdueAfter.Seconds(),
		"lost_after":    positiveOr(options.LostAfter, time.Hour).Seconds(),
	}))
	r.stopWatching = func() {}
	if options.EndOnSignal {
		r.stopWatching = func() { shutdown.forget(r) }
		shutdown.watch(r)
	}
	return r
}

// ID names the run in the ledger.
func (r *Run) ID() string { return r.id }

// Checkpoint records figures at a named point. It returns an id for a later Step's After or Plus.
func (r *Run) Checkpoint(name string, figures Figures, step Step) string {
	event := step.fields()
	event["type"], event["name"], event["measures"] = "checkpoint", name, Fields{}
	if figures != nil {
		measures, rounding, grouping := figures.figures(&r.warn)
		maps.Copy(event, grouping)
		maps.Copy(rounding, step.Rounding)
		event["measures"] = measures
		if len(rounding) > 0 {
			event["rounding"] = rounding
		}
	}
	return r.Emit(event)
}

// Lineage records the datasets that the run read and wrote, without figures.
func (r *Run) Lineage(inputs, outputs []string) {
	r.Emit(given(Fields{"type": "lineage", "inputs": inputs, "outputs": outputs}))
}

// Info records facts about the run. For each key the last value wins.
func (r *Run) Info(values Fields) {
	r.Emit(Fields{"type": "info", "values": values})
}

// Emit sends an event as it is given, and returns its id.
// A declaration, such as a job or a dataset, belongs to no run and is not numbered.
func (r *Run) Emit(event Fields) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	kind, _ := event["type"].(string)
	switch {
	case r.ended:
		r.warn.once("the run has ended, so an event was not sent; record everything before End")
	case kind == "end" || kind == "heartbeat":
		r.warn.once("Emit does not send an end or a heartbeat; the run sends those itself")
	case kind == "acknowledge" || kind == "retract":
		// A server refuses a whole batch for one of these from a job's token, which would hold up the run.
		r.warn.once("Emit does not acknowledge or retract; use tallystick ack or tallystick retract")
	case kind == "job" || kind == "dataset":
		return r.queue(event, Fields{}, false)
	default:
		return r.queue(event, r.next(), false)
	}
	return ""
}

// End sends the run's last event and waits for delivery, no longer than EndTimeout. Only the first call counts.
// A nil error means succeeded, context.Canceled aborted, and any other failed.
func (r *Run) End(err error) {
	r.finish(err)
	r.stopWatching()
}

func (r *Run) finish(err error) {
	r.end.Do(func() {
		event := Fields{"type": "end", "outcome": "succeeded"}
		if err != nil {
			event["outcome"], event["error"] = "failed", fmt.Sprintf("%.*s", errorCharacters, fmt.Sprint(err))
			if errors.Is(err, context.Canceled) {
				event["outcome"] = "aborted"
			}
		}
		r.mu.Lock()
		r.ended = true
		envelope := r.next()
		event["emitters"] = Fields{r.emitter: r.seq}
		r.queue(event, envelope, true)
		r.mu.Unlock()
		r.sender.close(r.endTimeout)
	})
}

func (r *Run) next() Fields {
	r.seq++
	return Fields{"run": r.id, "job": r.job, "emitter": r.emitter, "seq": r.seq}
}

func (r *Run) queue(event, envelope Fields, last bool) string {
	whole := Fields{"id": randomName(), "time": now()}
	maps.Copy(whole, event)
	maps.Copy(whole, envelope)
	if line, err := canonical(whole); err != nil {
		r.warn.once("an event was dropped: " + err.Error())
	} else {
		r.sender.add(line, last)
	}
	id, _ := whole["id"].(string)
	return id
}

func (r *Run) heartbeat() []byte {
	line, _ := canonical(Fields{ // Plain text always encodes.
		"type": "heartbeat", "run": r.id, "job": r.job, "emitter": r.emitter, "id": randomName(), "time": now(),
	})
	return line
}

func now() string { return time.Now().UTC().Format("2006-01-02T15:04:05.000000Z") }

func randomName() string { return strings.ToLower(rand.Text()[:16]) }

func positiveOr(value, fallback time.Duration) time.Duration {
	if value > 0 {
		return value
	}
	return fallback
}
