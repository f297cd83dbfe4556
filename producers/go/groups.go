package tallystick

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

const mostGroups = 5000

// By makes the tally take its measures for each group of rows too. Call it before the first Add.
func (t *Tally) By(columns ...string) *Tally {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.groups.include(columns)
	return t
}

// PartitionBy is a By whose groups are the partitions that the checkpoint reads or writes.
func (t *Tally) PartitionBy(columns ...string) *Tally {
	t.By(columns...)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.groups.partitionBy = append(t.groups.partitionBy, columns...)
	return t
}

type groups struct {
	by, partitionBy []string
	unseen          map[string]bool
	found           map[string]group
	problem         error
}

type group struct {
	key   []any
	tally *Tally
}

func (g *groups) include(columns []string) {
	if g.found == nil {
		g.found, g.unseen = map[string]group{}, map[string]bool{}
	}
	for _, column := range columns {
		if !slices.Contains(g.by, column) {
			g.by, g.unseen[column] = append(g.by, column), true
		}
	}
}

func (g *groups) add(row Fields, measures []string) (err error) {
	key := make([]any, len(g.by))
	for i, column := range g.by {
		value, present := row[column]
		if present {
			delete(g.unseen, column)
		}
		if key[i], err = keyText(value); err != nil {
			return err
		}
	}
	name := fmt.Sprintf("%#v", key)
	if _, known := g.found[name]; !known {
		if len(g.found) == mostGroups {
			return fmt.Errorf("there are more than %d groups, which is the limit", mostGroups)
		}
		g.found[name] = group{key, NewTally(measures...)}
	}
	g.found[name].tally.Add(row)
	return nil
}

// fields leaves out groups that could not be taken. The ledger then rejects the event, and the run shows a gap:
// the totals alone would pass for a write of the whole dataset.
func (g *groups) fields(totals Fields, warn *warnings) Fields {
	fields, problem := given(Fields{"by": g.by, "partition_by": g.partitionBy}), g.problem
	if problem == nil && len(g.found) > 0 && len(g.unseen) > 0 {
		problem = fmt.Errorf("no row has the column %q", slices.Sorted(maps.Keys(g.unseen))[0])
	}
	if problem != nil {
		warn.once("the groups cannot be taken, so the checkpoint will be rejected: " + problem.Error())
	} else if g.by != nil {
		listed := []Fields{}
		for _, name := range slices.Sorted(maps.Keys(g.found)) {
			measures, rounding := g.found[name].tally.measured(warn, totals)
			one := Fields{"key": g.found[name].key, "measures": measures}
			if len(rounding) > 0 {
				one["rounding"] = rounding
			}
			listed = append(listed, one)
		}
		fields["groups"] = listed
	}
	return fields
}

// keyText spells a value as every other producer does. It is nil for a null.
func keyText(value any) (any, error) {
	switch v := plain(value).(type) {
	case nil:
		return nil, nil
	case string, int64, bool:
		return fmt.Sprint(v), nil
	case float64:
		if math.IsNaN(v) {
			return nil, nil
		} else if v == 0 {
			return "0", nil
		}
		return strconv.FormatFloat(v, 'f', -1, 64), nil
	case digits:
		if number, ok := shortest(string(v)); ok {
			return number, nil
		}
		return string(v), nil
	case time.Time:
		return strings.TrimSuffix(v.UTC().Format("2006-01-02T15:04:05.999999"), "T00:00:00"), nil
	}
	return nil, fmt.Errorf("a value of type %T cannot be the key of a group", value)
}
