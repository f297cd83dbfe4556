"""MySQL, in a session whose zone is UTC. Text is in utf8mb4."""

from collections.abc import Sequence

from tallystick.measuring import floats
from tallystick.sources.sql.dialect import Dialect
from tallystick_schemas.figures.row_hashes import DAY_MICROSECONDS, LARGEST_WHOLE_FLOAT, SALT, SMALLEST_PLAIN_FLOAT
from tallystick_schemas.figures.sketches import NO_INTEGER, PARTS, WORD, Sketch

_EVERY_ROW = f"LIMIT {2**64 - 1}"


class MySQL(Dialect):
    name = "MySQL"
    arithmetic = floats.Arithmetic(
        absolute="abs({})".format,
        truncate="truncate({}, 0)".format,
        nearby_whole="floor({} + 0.5e0)".format,
        times=lambda x, factor: f"({x} * {factor:.17e})",
        minus="({} - {})".format,
    )

    def quoted(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def field(self, x: str, form: str) -> str:
        match form:
            case "integer" | "boolean":
                return f"concat({x})"
            case "decimal":
                return _decimal(x)
            case "float":
                return _float(x)
            case "date":
                return f"concat(datediff({x}, '1970-01-01'))"
            case "timestamp":
                count, day = f"timestampdiff(MICROSECOND, TIMESTAMP'1970-01-01 00:00:00', {x})", DAY_MICROSECONDS
                return f"concat(if({count} % {day} = 0, {count} DIV {day}, {count}))"
            case "time":
                return f"concat({_microseconds(x)})"
            case "bytes":
                return f"concat('x', lower(hex({x})))"
        return f"concat(length({x}), ':', cast({x} AS BINARY))"

    def joined(self, fields: Sequence[str]) -> str:
        return f"cast({super().joined(fields)} AS BINARY)"

    def hashed(self, fields: Sequence[str]) -> str:
        digest = f"md5({self.joined([repr(SALT), *fields])})"
        return f"cast(conv(hex(reverse(unhex(left({digest}, 16)))), 16, 10) AS UNSIGNED)"

    def cells(self, rows: str, fields: Sequence[str], blank: Sketch) -> str:
        """There are no grouping sets. The LIMIT makes a table of the hashes, which is joined to the four parts."""
        self._refuse_text_keys(blank)
        key = [fields[place] for place in blank.key]
        limb = self.hashed(key)
        if blank.mode == "int":
            is_whole = f"convert({key[0]} USING latin1) REGEXP '^-?[0-9]{{1,19}}$'"
            whole = f"if({is_whole}, cast({key[0]} AS DECIMAL(19)), {NO_INTEGER})"
            limb = f"if(abs({whole}) < {NO_INTEGER}, {whole}, {NO_INTEGER})"
        parts = " UNION ALL ".join(f"SELECT {part} AS part" for part in range(PARTS))
        return (
            f"SELECT part * {blank.width} + ((h >> 16 * part) & {blank.width - 1}) AS place, count(*) AS n, "
            f"sum((((h >> 33) * ((h & {WORD - 1}) >> 1)) >> 15) & {WORD - 1}) AS c, sum(h) AS w0, sum(k) AS w1 "
            f"FROM (SELECT {self.hashed(fields)} AS h, {limb} AS k FROM {rows} {_EVERY_ROW}) AS hashes "
            f"STRAIGHT_JOIN ({parts}) AS parts GROUP BY place"
        )

    def text(self, number: str) -> str:
        return number

    def widened(self, number: str, form: str) -> str:
        return f"cast({number} AS DECIMAL(20))" if form == "integer" else number

    def extreme(self, x: str, form: str, which: str) -> str:
        return f"convert({which}(cast({x} AS BINARY)) USING utf8mb4)" if form == "text" else f"{which}({x})"

    def group_key(self, x: str, form: str) -> tuple[str, str]:
        """It groups long text by its start alone."""
        return (f"cast({x} AS BINARY), crc32({x})", f"min({x})") if form in ("text", "bytes") else (x, x)

    def trimmed(self, text: str) -> str:
        return f"trim({text})"

    def rounded(self, number: str, form: str, places: int) -> str:
        if form != "float":
            return f"round({number}, {places})"
        return f"if(abs({number}) < 1e30, cast(round(cast({number} AS DECIMAL(65, 30)), {places}) AS DOUBLE), {number})"

    def cut(self, x: str, form: str, microseconds: int) -> str:
        return f"({x} - INTERVAL (microsecond({x}) % {microseconds}) MICROSECOND)"


def _microseconds(time: str) -> str:
    """MySQL's `time_to_sec` drops the fraction, and MariaDB's keeps it."""
    seconds = f"(hour({time}) * 60 + minute({time})) * 60 + second({time})"
    return f"(({seconds}) * 1000000 + microsecond({time})) * if({time} < TIME'00:00:00', -1, 1)"


def _decimal(x: str) -> str:
    return f"if(locate('.', {x}), trim(TRAILING '.' FROM trim(TRAILING '0' FROM {x})), concat({x}))"


def _float(x: str) -> str:
    """No function gives a float's bits, so they are worked out. Scaling by a power of two is exact."""
    size, decimal = f"abs({x})", f"cast({x} AS DECIMAL(50, 30))"
    guess = f"least(floor(log2({size})), 1023)"
    power = f"greatest({guess} - (pow(2, {guess}) > {size}), -1022)"
    bits = f"cast({power} + 1022 AS SIGNED) * {2**52} + cast({size} / pow(2, {power}) * {2**52}e0 AS SIGNED)"
    digits = f"length(trim(BOTH '0' FROM replace(abs({decimal}), '.', '')))"
    is_short = f"{digits} <= 15 AND cast({decimal} AS DOUBLE) = {x}"
    return (
        f"CASE WHEN {size} < {LARGEST_WHOLE_FLOAT!r} AND {x} = floor({x}) THEN concat(cast({x} AS SIGNED)) "
        f"WHEN if({size} >= {SMALLEST_PLAIN_FLOAT!r} AND {size} < 1e15, {is_short}, false) THEN {_decimal(decimal)} "
        f"ELSE concat('f', {bits} + if({x} < 0, -{2**63 - 1} - 1, 0)) END"
    )
