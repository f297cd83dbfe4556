package tallystick

import (
	"errors"
	"regexp"
	"slices"
	"sync"
)

// A Tally measures rows as they pass, in constant memory. It is safe for concurrent use.
//
// A measure that cannot be taken is left out with a warning, so the ledger shows it as unchecked.
type Tally struct {
	mu     sync.Mutex
	rows   int64
	totals map[string]*total
	prints map[string]*fingerprint
	names  []string
	groups groups
}

var measureName = regexp.MustCompile(`(?s)^(count|crc32|fingerprint|(?:abs_)?(?:trunc_)?sum)\((.+)\)$`)

// NewTally counts rows, and takes each of count(c), sum(c), abs_sum(c), trunc_sum(c), abs_trunc_sum(c), crc32(c)
// and fingerprint(c,…) that is named.
func NewTally(measures ...string) *Tally {
	t := &Tally{totals: map[string]*total{}, prints: map[string]*fingerprint{}, names: slices.Clone(measures)}
	for _, name := range measures {
		if parts := measureName.FindStringSubmatch(name); parts != nil && parts[1] == "fingerprint" {
			t.prints[name] = newFingerprint(parts[2])
		} else if parts != nil {
			t.totals[name] = &total{function: parts[1], column: parts[2]}
		} else if name != "count" {
			t.totals[name] = &total{problem: errors.New("a Tally takes only counts, sums, crc32 and fingerprints, such as sum(amount)")}
		}
	}
	return t
}

// Add measures one row, which needs only the columns that are measured.
// A value may be a number, text, a decimal type, a pointer or an sql.Null.
func (t *Tally) Add(row Fields) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rows++
	for _, total := range t.totals {
		if value, present := row[total.column]; present && total.problem == nil {
			total.seen = true
			total.problem = total.add(plain(value))
		}
	}
	for _, f := range t.prints {
		if f.problem == nil {
			f.problem = f.add(row)
		}
	}
	if t.groups.by != nil && t.groups.problem == nil {
		t.groups.problem = t.groups.add(row, t.names)
	}
}

func (t *Tally) figures(warn *warnings) (Fields, map[string]string, Fields) {
	if t == nil {
		return Fields{}, map[string]string{}, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	measures, rounding := t.measured(warn, nil)
	return measures, rounding, t.groups.fields(measures, warn)
}

// measured takes every measure, or for a group, those that the whole has. A group's rows may all lack a column.
func (t *Tally) measured(warn *warnings, whole Fields) (Fields, map[string]string) {
	measures, rounding, rows := Fields{"count": t.rows}, map[string]string{}, t.rows
	if whole != nil {
		rows = 0
	}
	for name, total := range t.totals {
		if whole != nil && whole[name] == nil {
			continue
		}
		value, bound, err := total.result()
		if err == nil && rows > 0 && !total.seen { // A misspelt column would balance at zero for ever.
			err = errors.New("no row has that column")
		}
		if err != nil {
			warn.once(name + " is left out: " + err.Error())
			continue
		}
		if total.skipped {
			warn.once(name + " skips text that is not a number")
		}
		if measures[name] = value; bound != "" {
			rounding[name] = bound
		}
	}
	for name, f := range t.prints {
		if value, err := f.result(rows); err != nil {
			warn.once(name + " is left out: " + err.Error())
		} else if whole == nil || whole[name] != nil {
			measures[name] = value
		}
	}
	return measures, rounding
}
