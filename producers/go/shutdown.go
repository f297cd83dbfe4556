package tallystick

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// One watcher serves every run, or the first run to finish would stop the process before the others had.
var shutdown = watcher{runs: map[*Run]bool{}}

type watcher struct {
	mu      sync.Mutex
	runs    map[*Run]bool
	signals chan os.Signal
}

func (w *watcher) watch(run *Run) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.runs[run] = true
	if w.signals != nil {
		return
	}
	w.signals = make(chan os.Signal, 1)
	for _, stop := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		if !signal.Ignored(stop) { // A shell starts a background job with SIGINT ignored.
			signal.Notify(w.signals, stop)
		}
	}
	go w.await(w.signals)
}

func (w *watcher) forget(run *Run) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.runs, run)
	if len(w.runs) == 0 && w.signals != nil {
		signal.Stop(w.signals)
		close(w.signals)
		w.signals = nil
	}
}

func (w *watcher) await(signals chan os.Signal) {
	received, ok := <-signals
	if !ok {
		return
	}
	signal.Stop(signals) // A second signal now stops the process at once.
	w.mu.Lock()          // Held throughout, so that End cannot return and let the job exit as if all were well.
	defer w.mu.Unlock()
	var ending sync.WaitGroup
	for run := range w.runs {
		ending.Add(1)
		go func() {
			defer ending.Done()
			run.finish(fmt.Errorf("signal %v: %w", received, context.Canceled))
		}()
	}
	ending.Wait()
	if self, err := os.FindProcess(os.Getpid()); err != nil || self.Signal(received) != nil {
		os.Exit(1) // Windows cannot send a process its own signal.
	}
	time.Sleep(time.Second) // The signal arrives on another thread.
}
