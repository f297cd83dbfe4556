package tallystick

import (
	"math"
	"strconv"
	"strings"
)

// Figures is what a checkpoint records: a *Tally, or Measures from elsewhere.
type Figures interface {
	figures(warn *warnings) (measures Fields, rounding map[string]string, grouping Fields)
}

// Measures holds figures by name, such as "count" or "sum(amount)". Give an exact decimal as text or as a decimal type.
type Measures map[string]any

// A float sum made elsewhere is trusted to twelve digits, unless its Step says otherwise.
const foreignRounding = 1e-12

func (m Measures) figures(warn *warnings) (Fields, map[string]string, Fields) {
	measures, rounding := Fields{}, map[string]string{}
	for name, given := range m {
		value := plain(given)
		if value == nil {
			warn.once(name + " has no value, so it is left out; a sum over no rows is 0")
			continue
		}
		if raw, ok := value.([]byte); ok { // How database/sql hands over a decimal.
			value = string(raw)
		}
		measures[name] = value
		isSum := strings.HasPrefix(name, "sum(") || strings.HasPrefix(name, "abs_sum(")
		if float, ok := value.(float64); ok && isSum && finite(float) && float != 0 {
			rounding[name] = bound(math.Abs(float) * foreignRounding)
		}
	}
	return measures, rounding, nil
}

func bound(size float64) string { return strconv.FormatFloat(max(size, negligible), 'e', 2, 64) }
