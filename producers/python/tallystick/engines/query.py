"""Totals for engines that take a query, built from a few of their expressions."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

from tallystick.measuring import floats
from tallystick.measuring.scan import Column, Later, Scan
from tallystick.measuring.totals import BLANKS, NUMBER, How, Total, add_up, total_of

SUMMABLE_DIGITS = 28
"""Ten thousand million values of this many digits add up within the 38 that engines have."""

# Most text is a short number, which engines read fastest. Each lane takes what the ones before it left.
_LANES = ((12, 6), (10, 18), (SUMMABLE_DIGITS, 0))


class QueryScan(Scan):
    arithmetic: floats.Arithmetic

    @abstractmethod
    def sum(self, expression: Any) -> Later[Any]: ...

    @abstractmethod
    def doubles(self, column: Column) -> Any:
        """The column as 64-bit floats, with null for NaN."""

    @abstractmethod
    def where_text(self, text: Any, pattern: str, *, matches: bool = True) -> Any:
        """The text where the whole of it matches the pattern, or does not, and else null."""

    @abstractmethod
    def as_decimal(self, text: Any, precision: int, scale: int) -> Column: ...

    def once(self, expression: Any) -> Any:
        """An expression that several others use. Most engines find those by themselves."""
        return expression

    def float_total(self, column: Column, how: How) -> Later[Total]:
        values = self.once(self.arithmetic.prepared(self.doubles(column), how))
        limbs = [self.sum(limb) for limb in self.arithmetic.limbs(values, self.once)]
        magnitude, count = self.sum(self.arithmetic.absolute(values)), self.count(column)
        return lambda: floats.from_limbs([limb() for limb in limbs], magnitude(), count(), column.single)

    def text_total(self, column: Column, how: How) -> Later[Total]:
        totals, rest = [], column.data
        for digits, places in _LANES:
            pattern = rf"-?[0-9]{{1,{digits}}}" + (rf"(?:\.[0-9]{{1,{places}}})?" if places else "")
            totals.append(
                self.exact_total(self.as_decimal(self.where_text(rest, pattern), digits + places, places), how)
            )
            rest = self.once(self.where_text(rest, pattern, matches=False))
        totals.append(self.odd_text_total(column._replace(data=rest), how))
        return lambda: add_up(total() for total in totals)

    def odd_text_total(self, column: Column, how: How) -> Later[Total]:
        """The rare spellings of numbers go to Python, and the rest of the text is counted."""
        blanks = f"[{BLANKS}]*"
        numbers = self.present_values(column._replace(data=self.where_text(column.data, blanks + NUMBER + blanks)))
        other = self.where_text(column.data, f"{blanks}(?:{NUMBER}{blanks})?", matches=False)
        skipped = self.count(column._replace(data=other))
        return lambda: add_up(total_of(batch, how) for batch in numbers())._replace(skipped=skipped())

    @abstractmethod
    def present_values(self, column: Column) -> Later[Iterable[list[Any]]]:
        """Like `values`, for a column that is nearly all null. The nulls never leave the engine."""
