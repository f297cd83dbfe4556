"""ClickHouse. A timestamp is a count of microseconds, and a date is a Date32."""

from collections.abc import Sequence

from tallystick.measuring import floats
from tallystick.sources.sql.dialect import Dialect
from tallystick_schemas.figures.row_hashes import DAY_MICROSECONDS, LARGEST_WHOLE_FLOAT, SALT, SMALLEST_PLAIN_FLOAT
from tallystick_schemas.figures.sketches import NO_INTEGER, PARTS, WORD, Sketch


class ClickHouse(Dialect):
    name = "ClickHouse"
    arithmetic = floats.Arithmetic(
        absolute="abs({})".format,
        truncate="trunc({})".format,
        nearby_whole="trunc({})".format,
        times=lambda x, factor: f"({x} * {factor:.17e})",
        minus="({} - {})".format,
    )

    def quoted(self, name: str) -> str:
        return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"

    def field(self, x: str, form: str) -> str:
        match form:
            case "integer":
                return f"toString({x})"
            case "decimal":  # A setting decides whether trailing zeros are printed.
                return f"replaceRegexpOne(toString({x}), '[.]0*$|([.][0-9]*[1-9])0+$', '\\\\1')"
            case "boolean":
                return f"toString(toUInt8({x}))"
            case "float":
                return _float(x)
            case "date":
                return f"toString(toInt32({x}))"
            case "timestamp":
                return f"toString(if({x} % {DAY_MICROSECONDS} = 0, intDiv({x}, {DAY_MICROSECONDS}), {x}))"
        return f"concat(toString(length({x})), ':', {x})"

    def hashed(self, fields: Sequence[str]) -> str:
        return f"reinterpretAsUInt64(MD5({self.joined([repr(SALT), *fields])}))"

    def cells(self, rows: str, fields: Sequence[str], blank: Sketch) -> str:
        self._refuse_text_keys(blank)
        key = [fields[place] for place in blank.key]
        limb = self.hashed(key)
        if blank.mode == "int":
            whole = f"if(length({key[0]}) <= 20, toInt128OrNull({key[0]}), NULL)"
            limb = f"coalesce(if(abs({whole}) < {NO_INTEGER}, {whole}, NULL), toInt128({NO_INTEGER}))"
        check = f"bitAnd(bitShiftRight(bitShiftRight(h, 33) * bitShiftRight(bitAnd(h, {WORD - 1}), 1), 15), {WORD - 1})"
        return (
            f"SELECT toUInt32(part * {blank.width} + bitAnd(bitShiftRight(h, 16 * part), {blank.width - 1})) AS place, "
            f"count() AS n, sum(toUInt128({check})) AS c, sum(toUInt128(h)) AS w0, sum(toInt128(k)) AS w1 "
            f"FROM (SELECT {self.hashed(fields)} AS h, {limb} AS k FROM {rows}) "
            f"ARRAY JOIN range({PARTS}) AS part GROUP BY place"
        )

    def text(self, number: str) -> str:
        return f"toString({number})"

    def widened(self, number: str, form: str) -> str:
        """Its sums wrap around in silence. A product with a Decimal256 keeps the scale."""
        return f"({number} * toDecimal256(1, 0))" if form == "decimal" else f"toInt256({number})"

    def extreme(self, x: str, form: str, which: str) -> str:
        return f"{which}OrNull({x})"

    def trimmed(self, text: str) -> str:
        return f"trimBoth({text})"

    def rounded(self, number: str, form: str, places: int) -> str:
        if form != "float":
            return f"round({number}, {places})"
        exact = f"round(toDecimal256OrNull(toString({number}), 30), {places})"
        return f"coalesce(toFloat64OrNull(toString({exact})), {number})"

    def cut(self, x: str, form: str, microseconds: int) -> str:
        return f"({x} - positiveModulo({x}, {microseconds}))"


def _float(x: str) -> str:
    """`toString` gives the fewest digits that tell a float apart, with an exponent below 0.000001."""
    size, text = f"abs({x})", f"toString(abs({x}))"
    digits = f"replaceRegexpAll({text}, '^[0.]+|[.]|e.*', '')"
    tiny = f"concat('0.', repeat('0', toUInt8OrZero(extract({text}, 'e-([0-9]+)')) - 1), {digits})"
    return (
        f"multiIf({size} < {LARGEST_WHOLE_FLOAT!r} AND {x} = trunc({x}), toString(accurateCastOrNull({x}, 'Int64')), "
        f"{size} >= {SMALLEST_PLAIN_FLOAT!r} AND {size} < 1e15 AND length({digits}) <= 15, "
        f"concat(if({x} < 0, '-', ''), if(position({text}, 'e') > 0, {tiny}, {text})), "
        f"concat('f', toString(reinterpretAsInt64({x}))))"
    )
