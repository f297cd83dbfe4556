package tallystick

import (
	"log/slog"
	"sync"
)

const mostWarnings = 50

// warnings keeps a long outage or a loop from flooding the job's log.
type warnings struct {
	logger *slog.Logger
	mu     sync.Mutex
	said   map[string]bool
}

func (w *warnings) once(message string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.said[message] || len(w.said) >= mostWarnings {
		return
	}
	if w.said == nil {
		w.said = map[string]bool{}
	}
	w.said[message] = true
	w.always(message)
}

func (w *warnings) always(message string) { w.logger.Warn("tallystick: " + message) }
