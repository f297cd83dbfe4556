package tallystick

import (
	"database/sql/driver"
	"fmt"
	"math/big"
	"reflect"
)

// digits is the value of a decimal type, which keeps places that text would lose.
type digits string

// plain reduces a value to nil, int64, float64, bool, string, digits or []byte. Any other comes back as it is.
func plain(value any) (result any) {
	switch value.(type) {
	case nil, int64, float64, bool, string:
		return value
	}
	defer func() {
		if cause := recover(); cause != nil { // A value's own method may panic.
			result = fmt.Errorf("%v", cause)
		}
	}()
	reflected := reflect.ValueOf(value)
	if kind := reflected.Kind(); (kind == reflect.Pointer || kind == reflect.Slice) && reflected.IsNil() {
		return nil
	}
	switch v := value.(type) {
	case *big.Int:
		return v.String()
	case *big.Rat:
		if places, exact := v.FloatPrec(); exact {
			return digits(v.FloatString(places))
		}
		return v
	case uint, uint64:
		return fmt.Sprint(v)
	}
	// This follows pointers and named types, and asks sql.Null and the usual decimal types for their value.
	if converted, err := driver.DefaultParameterConverter.ConvertValue(value); err == nil {
		text, isText := converted.(string)
		if _, isDecimal := value.(fmt.Stringer); isText && isDecimal {
			return digits(text)
		}
		return converted
	}
	return value
}
