// The Go side of the end-to-end tests: driver SCENARIO JOB [ARGUMENT...]
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	ts "tallystick"
	_ "tallystick/kafka"
)

func main() {
	scenario := map[string]func(*ts.Run) error{
		"steps": steps, "throw": throw, "idle": idle, "busy": busy, "flood": flood, "relay": relay, "stage": stage,
		"groups": groups,
		"spans":  spans,
	}[os.Args[1]]
	options := ts.Options{
		Partition: ts.Fields{"day": 1}, Code: "v1", Params: ts.Fields{"full": true},
		OverdueAfter: seconds("OVERDUE_AFTER"), EndTimeout: seconds("END_TIMEOUT"), EndOnSignal: true,
	}
	if err := ts.Do(os.Args[2], options, scenario); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func seconds(variable string) time.Duration {
	duration, _ := time.ParseDuration(os.Getenv(variable) + "s")
	return duration
}

func steps(run *ts.Run) error {
	job := os.Args[2]
	run.Lineage([]string{job + ".rates"}, []string{job + ".report"})
	run.Info(ts.Fields{"note": "žluť 😀 <b>\n"})
	read := run.Checkpoint("read", ts.Measures{"count": 4, "sum(amt)": "12345678901234567890.10"},
		ts.Step{Frame: "f", Reads: job + ".in", Info: ts.Fields{"k": 1}})
	rejects := run.Checkpoint("rejects", ts.Measures{"count": 1, "sum(amt)": 0.1}, ts.Step{Frame: "f", Expect: ts.Subset})
	run.Checkpoint("clean", ts.Measures{"count": 3, "sum(amount)": "12345678901234567890"}, ts.Step{
		Frame: "f", After: []string{read}, Plus: []string{rejects}, Renames: map[string]string{"sum(amt)": "sum(amount)"},
	})
	run.Checkpoint("total", ts.Measures{"sum(amount)": "12345678901234567890.01"}, ts.Step{
		Frame: "f", Keeps: []string{"sum(amount)"}, Tolerance: map[string]string{"sum(amount)": "0.01"},
		Rounding: map[string]string{"sum(amount)": "0.001"}, Writes: job + ".out", Partition: "day=1", Version: "7",
	})
	run.Checkpoint("log", ts.Measures{"count": 1}, ts.Step{Expect: ts.Any, Appends: job + ".log", Shard: 1, Shards: 1})
	return nil
}

func groups(run *ts.Run) error {
	day := time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC)
	rows := []ts.Fields{
		{"day": day, "k": "EUR", "x": 0.1}, {"day": day, "k": "EUR", "x": 0.2}, {"day": day, "k": nil},
		{"day": day.Add(1500 * time.Millisecond), "k": 2.5, "x": 1}, {"day": day, "k": true, "x": 2},
	}
	all := ts.NewTally("sum(x)", "fingerprint(x)").PartitionBy("day").By("k")
	misspelt, many := ts.NewTally().By("kk"), ts.NewTally().By("n")
	for _, row := range rows {
		all.Add(row)
		misspelt.Add(row)
	}
	for n := range 5001 {
		many.Add(ts.Fields{"n": n})
	}
	run.Checkpoint("all", all, ts.Step{Deletes: "d"})
	run.Checkpoint("none", ts.NewTally().By("k"), ts.Step{})
	run.Checkpoint("misspelt", misspelt, ts.Step{})
	run.Checkpoint("many", many, ts.Step{})
	return nil
}

// spans loses one record of the second cell.
func spans(run *ts.Run) error {
	topic := os.Args[2] + ".topic"
	for lost := range int64(2) {
		span := &ts.Span{Lane: "t/0", From: lost * ts.Grid, To: (lost + 1) * ts.Grid}
		run.Checkpoint("sent", ts.Measures{"count": ts.Grid}, ts.Step{Appends: topic, Span: span})
		run.Checkpoint("stored", ts.Measures{"count": ts.Grid - lost}, ts.Step{Reads: topic, Span: span})
	}
	return nil
}

func throw(*ts.Run) error { return errors.New("no disk") }

func idle(*ts.Run) error {
	fmt.Println("ready")
	_, err := io.ReadAll(os.Stdin)
	return err
}

func busy(*ts.Run) error {
	for {
		if _, err := os.Stat(os.Args[3]); err == nil {
			return nil
		}
	}
}

func flood(run *ts.Run) error {
	for range 20 {
		run.Info(ts.Fields{"a": strings.Repeat("x", 1_000_000)})
	}
	return idle(run)
}

func relay(run *ts.Run) error {
	decoder := json.NewDecoder(os.Stdin)
	decoder.UseNumber()
	for decoder.More() {
		var event ts.Fields
		if err := decoder.Decode(&event); err != nil {
			return err
		}
		run.Emit(event)
	}
	return nil
}

// stage copies CSV rows from standard input to standard output, and may lose the second.
func stage(run *ts.Run) error {
	source, target, fault := os.Args[3], os.Args[4], os.Args[5]
	measures := []string{"sum(amount)", "sum(weight)", "crc32(name)"}
	read, written := ts.NewTally(measures...), ts.NewTally(measures...)
	lines := bufio.NewScanner(os.Stdin)
	for i := 0; lines.Scan(); i++ {
		cells := strings.Split(lines.Text(), ",")
		weight, _ := strconv.ParseFloat(cells[2], 64)
		row := ts.Fields{"name": cells[0], "amount": cells[1], "weight": weight}
		read.Add(row)
		if i != 1 || fault != "inside" {
			written.Add(row)
		}
		if i != 1 || fault == "none" {
			fmt.Println(lines.Text())
		}
	}
	run.Checkpoint("read", read, ts.Step{Reads: source})
	run.Checkpoint("written", written, ts.Step{Writes: target})
	return lines.Err()
}
