package tallystick

import (
	"maps"
	"reflect"
)

// Expect says how a checkpoint relates to those before it.
type Expect string

// The relations that a Step can declare.
const (
	Same   Expect = "same"   // Every row is kept. The default.
	Subset Expect = "subset" // Rows may be dropped.
	Any    Expect = "any"    // The step makes something new.
)

// A Step is what a checkpoint says about itself. The zero value says that every row was kept.
type Step struct {
	Frame     string
	After     []string // Ids or names. Nil means the frame's previous checkpoint.
	Plus      []string // Checkpoints that, with this one, add up to After.
	Expect    Expect
	Keeps     []string          // The measures that an aggregate preserves.
	Renames   map[string]string // Measures, or columns of groups, old name to new.
	Tolerance map[string]string // By measure: "0.01", or "0.1%".
	Rounding  map[string]string // By measure: how far rounding may have moved a float sum made elsewhere.

	Reads, Writes, Appends, Deletes string // A dataset; at most one of the four.
	Partition                       any    // Text, or a map of keys and values.
	Version                         string

	Shard, Shards int
	Info          Fields

	Span *Span // With Reads or Appends: the figures are those of some offsets of a stream.
}

// Grid is where spans are cut: none may cross a multiple of it.
const Grid = 1000

// A Span is the offsets of one lane of a stream, from From up to but not including To.
type Span struct {
	Lane     string // Such as TOPIC_ID/2.
	From, To int64
}

func (s *Span) fields() Fields {
	if s == nil {
		return nil
	}
	return Fields{"lane": s.Lane, "from": s.From, "to": s.To}
}

func (s Step) fields() Fields {
	return given(Fields{
		"frame": s.Frame, "after": s.After, "plus": s.Plus, "expect": s.Expect, "keeps": s.Keeps,
		"renames": s.Renames, "tolerance": s.Tolerance, "reads": s.Reads, "writes": s.Writes, "appends": s.Appends,
		"partition": s.Partition, "version": s.Version, "shard": s.Shard, "shards": s.Shards, "info": s.Info,
		"deletes": s.Deletes,
		"span":    s.Span.fields(),
	})
}

// given removes the fields left at their zero value. An empty list stays: After with no names means "after nothing".
func given(fields Fields) Fields {
	maps.DeleteFunc(fields, func(_ string, value any) bool { return value == nil || reflect.ValueOf(value).IsZero() })
	return fields
}
