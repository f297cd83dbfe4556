package tallystick

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"strconv"
	"strings"
)

const (
	// Text is read as Atum reads it.
	textPlaces = 18
	// A float sum below this would need more digits than a value may have.
	negligible = 1e-30
)

// total is one measure of one column.
type total struct {
	function, column string
	seen             bool
	added, skipped   bool // Some value was a number; some text was not.
	problem          error

	exact, term decimal
	// Floats are summed by Neumaier's method, so the error does not grow with the number of rows.
	floats, lost, magnitude float64
	infinite, floatRows     float64
}

func (t *total) add(value any) error {
	if float, ok := value.(float64); value == nil || ok && math.IsNaN(float) {
		return nil
	}
	switch t.function {
	case "count":
		t.addWhole(1)
		return nil
	case "crc32":
		return t.addChecksum(value)
	}
	switch v := value.(type) {
	case int64:
		t.addWhole(v)
	case float64:
		t.addFloat(v)
	case digits:
		t.addText(string(v), mostDigits)
	case string:
		t.addText(v, textPlaces)
	case []byte:
		t.addText(string(v), textPlaces)
	default:
		return fmt.Errorf("a value of type %T is not a number", value)
	}
	return nil
}

func (t *total) addChecksum(value any) error {
	switch v := value.(type) {
	case []byte:
		t.addWhole(int64(crc32.ChecksumIEEE(v)))
	case string, digits, int64, bool:
		return t.addChecksum(fmt.Append(nil, v))
	default:
		return fmt.Errorf("a value of type %T has no agreed text to hash", value)
	}
	return nil
}

func (t *total) addText(text string, places int) {
	if text = strings.Trim(text, " \t\r\n"); t.term.parse(text) {
		t.term.round(places)
		t.addTerm()
	} else if text != "" {
		t.skipped = true
	}
}

func (t *total) addWhole(value int64) {
	t.term.units.SetInt64(value)
	t.term.scale = 0
	t.addTerm()
}

func (t *total) addTerm() {
	if strings.HasPrefix(t.function, "abs_") {
		t.term.units.Abs(&t.term.units)
	}
	if strings.HasSuffix(t.function, "trunc_sum") {
		t.term.truncate()
	}
	t.exact.add(&t.term)
	t.added = true
}

func (t *total) addFloat(value float64) {
	if strings.HasPrefix(t.function, "abs_") {
		value = math.Abs(value)
	}
	switch sum := t.floats + value; {
	case !finite(value):
		t.infinite += value
	case strings.HasSuffix(t.function, "trunc_sum"):
		t.term.parse(strconv.FormatFloat(math.Trunc(value), 'f', 0, 64))
		t.addTerm()
	default:
		if math.Abs(t.floats) >= math.Abs(value) {
			t.lost += (t.floats - sum) + value
		} else {
			t.lost += (value - sum) + t.floats
		}
		t.floats, t.magnitude = sum, t.magnitude+math.Abs(value)
		t.floatRows, t.added = t.floatRows+1, true
	}
}

func (t *total) result() (value, rounding string, err error) {
	if t.problem != nil {
		return "", "", t.problem
	}
	if t.infinite != 0 {
		return notFinite(t.infinite), "", nil
	}
	if t.skipped && !t.added {
		return "", "", errors.New(`no value is a number like "1234.50"`)
	}
	var sum, floats decimal
	sum.add(&t.exact)
	if float := t.floats + t.lost; math.Abs(float) >= negligible && floats.parse(strconv.FormatFloat(float, 'e', -1, 64)) {
		sum.add(&floats)
	}
	if t.magnitude > 0 {
		rounding = bound(floatError(t.floatRows, t.magnitude))
	}
	if value = sum.String(); len(value) > mostDigits || t.magnitude >= 1e99 {
		return "", "", errors.New("it needs more than 100 digits")
	}
	return value, rounding, nil
}

// floatError covers reading, summing and printing, and the drift of sums that the job makes of the same values.
// That drift usually grows with the root of the rows. Its worst case is allowed as far as a lost cent stays visible.
func floatError(rows, magnitude float64) float64 {
	unit := magnitude * 0x1p-53
	return 8*unit + max(math.Sqrt(rows)*unit, min(rows*unit, 0.002))
}
